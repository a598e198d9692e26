// The thread that brings one copy to this node, and then keeps it whole.
#pragma once

#include <semaphore>
#include <thread>

#include "agent/ledger.hpp"
#include "agent/pins.hpp"
#include "agent/swarm.hpp"
#include "base/doorbell.hpp"

namespace davit::agent {

// What all of a node's keepers share.
struct Node {
  const kube::Client& client;
  const Options& options;
  const Pins& pins;
  // Told when a keeper's state changes.
  std::function<void()> on_change;
  Ledger ledger{options.root};
  Peers peers{client, options.token_file};
  Traffic traffic;
  // Two downloads at once fill any link, and bound the memory.
  std::counting_semaphore<> turns{2};
};

struct Assignment {
  api::ModelCache cache;
  std::string group;
  std::uint64_t limit = 0;
  // Empty until the operator has written it.
  std::optional<api::Order> order;
  // Why no pod could mount a copy here; empty if one could.
  std::string fault;

  bool operator==(const Assignment&) const = default;
};

class Keeper {
 public:
  struct Status {
    std::string_view state = api::copy_state::pending;
    api::NodeReport::Model details;
  };

  Keeper(Node& node, Roll roll, Assignment assignment);

  // A change is acted on once the attempt under way has ended.
  void assign(Assignment assignment);
  // Empty until the disk has been looked at.
  [[nodiscard]] std::optional<Status> status() const;

 private:
  void run(const std::stop_token& stop);
  Result<> keep(const Assignment& assignment, const Copy& copy, const std::stop_token& stop);
  // False if the other nodes go by another listing.
  [[nodiscard]] bool agrees_with_pin(const Assignment& assignment, const Copy& copy) const;
  // The one that all nodes go by, which this makes if there is none.
  Result<weights::Listing> settle_listing(const api::ModelCache& cache, const Copy& copy, const weights::Source& origin,
                                          const std::stop_token& stop);
  Result<> bring(const Assignment& assignment, const Copy& copy, const std::stop_token& stop);
  Result<weights::Listing> await_hashes(weights::Listing listing, const Copy& copy, const std::stop_token& stop);
  void show(std::string_view state, std::string message = {});
  void show_bytes(std::uint64_t done, std::uint64_t total);

  Node& node_;
  Roll roll_;
  Doorbell bell_;
  mutable std::mutex mutex_;
  Assignment assignment_;
  std::optional<Status> status_;
  std::jthread thread_;
};

}  // namespace davit::agent
