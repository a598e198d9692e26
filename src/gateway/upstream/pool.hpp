// The replicas that serve one model, and the requests that wait for them. All threads share it, and load is booked at
// the moment of dispatch, so no two requests act on the same picture. The router decides the order and the replica;
// the pool adds the lock, the bounds on waiting, and the refusals.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "gateway/request/local_reply.hpp"
#include "gateway/upstream/replica.hpp"
#include "scaling/demand.hpp"

namespace davit::gateway {

struct PoolMember {
  EndpointPtr endpoint;
  std::vector<std::shared_ptr<Replica>> replicas;
  // Why no replica is coming, and where to look; empty if one may be.
  std::string outage;
  // What its engines list, or last did; null if none ever has.
  std::shared_ptr<const ModelList> model_list;

  [[nodiscard]] Strings adapters() const { return model_list ? model_list->adapters : Strings(); }
};

class Slot;

class Pool {
 public:
  struct Options {
    routing::Router::Options routing;
    size_t max_held = 0;
  };

  // `on_held` is called, under the pool's lock, when a request must wait for a replica to start.
  explicit Pool(std::function<void()> on_held = {});

  void update(Options options, std::vector<PoolMember> members);
  void observe(Replica& replica, std::optional<routing::LoadReport> report);
  // Returns whether the replica has stalled. `is_probed` is as in routing::Replica.
  bool check_progress(Replica& replica, bool is_probed);
  void set_models(Replica& replica, const ModelList& model_list);
  // Runs `change` on the guarded part of any replica.
  void under_lock(const std::function<void()>& change) const;

  // Retries are earned by requests, so that a failing pool is not sent a multiple of its traffic.
  bool spend_retry();
  [[nodiscard]] bool has_replica_for(const routing::Request& request) const;
  // Whether a cache_salt keeps prompts apart on any of its replicas.
  [[nodiscard]] bool takes_cache_salt() const;
  // The next in turn of the replicas whose cache events are heard, to ask for a prompt's tokens.
  struct Tokenizer {
    std::shared_ptr<Replica> replica;
    std::uint32_t block_size = 0;
    // What it calls the request's model.
    std::string model;
  };
  std::optional<Tokenizer> tokenizer_for(const routing::Request& request);
  // How long to wait between two readings of a replica's metrics; empty while the pool is idle.
  [[nodiscard]] std::optional<Duration> reading_interval() const;

  // Whether it has no replica, and has had no request for some seconds.
  [[nodiscard]] bool is_asleep() const;
  // `reported` is as for scaling::demand_on.
  scaling::Demand demand(routing::RouterStats& reported) const;
  [[nodiscard]] std::vector<PoolMember> members() const;
  [[nodiscard]] size_t waiting() const;

 private:
  friend class Slot;

  [[nodiscard]] bool is_idle() const;
  void enter(Slot& slot);
  void shed_overflow(Slot& arrival, TimePoint now);
  void reject(Slot& slot, LocalReply reply);
  [[nodiscard]] HttpResult<> check_availability(const routing::Request& request) const;
  [[nodiscard]] std::optional<size_t> queue_capacity(const routing::Request& request) const;
  [[nodiscard]] int overflow_status(const routing::Request& request) const;
  // Each gateway enforces its share of a limit, rounded up.
  [[nodiscard]] std::uint32_t share_of(std::uint32_t limit) const {
    return (limit + options_.routing.gateways - 1) / options_.routing.gateways;
  }

  static constexpr double max_retry_credit = 1000;

  std::function<void()> on_held_;
  mutable std::mutex mutex_;
  Options options_;
  std::vector<PoolMember> members_;
  size_t replica_count_ = 0;
  routing::Router router_;
  size_t slots_ = 0;
  TimePoint last_entry_;
  TimePoint rechecked_at_;
  size_t tokenizer_turn_ = 0;
  double retry_credit_ = max_retry_credit;
};

}  // namespace davit::gateway
