// Puts into effect what a discovery has found: gives pools their replicas, and the request path its route table.
#pragma once

#include "base/atomic_value.hpp"
#include "base/notifier.hpp"
#include "gateway/discovery/replica_registry.hpp"
#include "gateway/discovery/route_table_builder.hpp"
#include "gateway/settings.hpp"

namespace davit::gateway {

// Where a discovery's results go. All of it must outlive the discovery.
struct DiscoveryOutput {
  const Settings& settings;
  AtomicValue<RouteTable>& routes;
  Notifier& new_routes;
  // These are given to every pool.
  PeerOutbox& outbox;
  std::function<void()> on_held;
};

// For the one thread of a discovery.
class RouteTablePublisher {
 public:
  explicit RouteTablePublisher(DiscoveryOutput output) : output_(std::move(output)) {}

  // Every gateway gives a pool the same name, and no other.
  [[nodiscard]] std::shared_ptr<Pool> make_pool(std::string_view name) const {
    return std::make_shared<Pool>(routing::hash(name), output_.outbox, output_.on_held);
  }
  // Replaces the whole table, and closes the pools that are no longer in it.
  void publish(RouteTableBuilder builder);
  // For a change that touches one back end, and no name.
  void update(RouteTableBuilder::PoolUpdate change);

  // Null until the first has been published.
  [[nodiscard]] std::shared_ptr<const RouteTable> current() const { return output_.routes.get(); }
  [[nodiscard]] ReplicaRegistry& replicas() { return replicas_; }
  [[nodiscard]] const ReplicaRegistry& replicas() const { return replicas_; }

 private:
  void update(Pool& pool, const Pool::Options& options, std::vector<PoolMember> members);

  DiscoveryOutput output_;
  // As last published, by id.
  std::map<std::uint64_t, std::shared_ptr<Pool>> pools_;
  // As last logged.
  std::set<std::string> conflicts_;
  ReplicaRegistry replicas_;
};

}  // namespace davit::gateway
