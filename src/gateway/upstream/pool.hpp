// The replicas that serve one model, and the requests that wait for them. All threads share it, and load is booked at
// the moment of dispatch, so no two requests act on the same picture. The router decides the order and the replica;
// the pool adds the lock, the bounds on waiting, and the refusals.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "gateway/peer_outbox.hpp"
#include "gateway/request/local_reply.hpp"
#include "gateway/upstream/replica.hpp"
#include "gateway/upstream/start_forecast.hpp"
#include "routing/peer_requests.hpp"
#include "scaling/activity.hpp"
#include "scaling/demand.hpp"

namespace davit::gateway {

struct PoolMember {
  EndpointPtr endpoint;
  std::vector<std::shared_ptr<Replica>> replicas;
  // What all its pods hold, ready or not.
  Hardware running;
  // Why no replica is coming, and where to look; empty if one may be.
  std::string outage;
  // What its engines list, or last did; null if none ever has.
  std::shared_ptr<const ModelList> model_list;
  StartForecast start;

  [[nodiscard]] Strings adapters() const { return model_list ? model_list->adapters : Strings(); }
};

class Slot;

class Pool {
 public:
  struct Options {
    routing::Router::Options routing;
    size_t max_held = 0;
  };

  // `id` is the same in every gateway. `on_held` is called, under the pool's lock, when a request must wait for a
  // replica to start.
  Pool(std::uint64_t id, PeerOutbox& outbox, std::function<void()> on_held = {});

  void update(Options options, std::vector<PoolMember> members);
  void observe(Replica& replica, std::optional<routing::LoadReport> report);
  // Returns whether the replica has stalled. `is_probed` is as in routing::Replica.
  bool check_progress(Replica& replica, bool is_probed);
  void set_models(Replica& replica, const ModelList& model_list);
  // Runs `change` on the guarded part of any replica.
  void under_lock(const std::function<void()>& change) const;

  // These are as in routing::PeerRequests and routing::Router. `apply` returns the bytes that the peer now takes.
  size_t apply(std::uint64_t peer, std::span<routing::Update> updates);
  void forget(std::uint64_t peer);
  void advance();
  void republish();
  [[nodiscard]] routing::LearnedPool learned() const;
  [[nodiscard]] std::optional<routing::LearnedReplica> learned(const Replica& replica) const;
  void adopt(const auto& learned) {
    const std::scoped_lock lock(mutex_);
    router_.adopt(learned);
  }
  // To be called when the outbox's share has changed.
  void update_share();
  [[nodiscard]] std::uint64_t id() const { return id_; }

  struct Offer {
    routing::Quote quote;
    // A healthy one of the quote's revision, and its endpoint.
    std::shared_ptr<Replica> replica;
    EndpointPtr endpoint;
  };
  // Empty if no healthy replica may serve the request.
  [[nodiscard]] std::optional<Offer> quote(const routing::Request& request);

  // Retries are earned by requests, so that a failing pool is not sent a multiple of its traffic.
  bool spend_retry();
  [[nodiscard]] bool has_replica_for(const routing::Request& request) const;
  // Whether a cache_salt keeps prompts apart on any of its replicas.
  [[nodiscard]] bool takes_cache_salt() const { return takes_cache_salt_; }
  // Has a replica started for a request that will not wait for it. `group` is as in routing::Request.
  void wake(std::uint64_t group);

  // What its pods hold now, and what they have run since the last call.
  std::pair<Hardware, usage::Counts> take_running_time();
  // The longest that its engines list; zero if they list none.
  [[nodiscard]] double context_tokens() const { return context_tokens_; }
  // Of a request that had the dearest replica to itself. It is infinite until there has been a replica.
  [[nodiscard]] double cost_of(double prompt_tokens, double output_tokens) const;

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
  // This gateway's.
  [[nodiscard]] size_t waiting() const;
  [[nodiscard]] routing::RouterStats stats() const;
  [[nodiscard]] scaling::Activity activity() const;
  struct PeersLoad {
    size_t in_flight = 0;
    size_t waiting = 0;
  };
  [[nodiscard]] PeersLoad peers_load() const;

 private:
  friend class Slot;

  [[nodiscard]] bool is_idle() const;
  [[nodiscard]] bool has_missed(std::uint64_t group) const;
  void count_running_time();
  void note_members();
  void note_engines();
  void enter(Slot& slot);
  [[nodiscard]] std::vector<routing::ActiveRequest*> competitors_of(const routing::Request& request) const;
  [[nodiscard]] size_t overflow_of(const routing::Request& request) const;
  void limit_queue(const routing::Request& arrival, TimePoint now);
  void shed_if_overflowing(Slot& slot);
  void limit_held(const routing::Request& request, TimePoint now);
  [[nodiscard]] LocalReply still_starting(const routing::Request& request, std::string cause) const;
  void reject(Slot& slot, LocalReply reply);
  [[nodiscard]] HttpResult<> check_availability(const routing::Request& request) const;
  [[nodiscard]] std::optional<size_t> queue_capacity(const routing::Request& request) const;
  [[nodiscard]] int overflow_status(const routing::Request& request) const;

  static constexpr double max_retry_credit = 1000;

  std::uint64_t id_;
  PeerOutbox& outbox_;
  PeerOutbox::Link link_{outbox_, id_};
  std::function<void()> on_held_;
  mutable std::mutex mutex_;
  Options options_;
  std::vector<PoolMember> members_;
  std::atomic<bool> takes_cache_salt_ = false;
  std::atomic<double> context_tokens_ = 0;
  size_t replica_count_ = 0;
  Hardware running_;
  usage::Counts running_time_;
  TimePoint counted_at_;
  // Whether any replica has a price, or had when there last was one.
  std::atomic<bool> may_have_price_ = true;
  // By group, when a request last went elsewhere for want of a replica.
  std::map<std::uint64_t, TimePoint> missed_at_;
  routing::Router router_;
  routing::PeerRequests peers_{router_};
  scaling::Activity activity_;
  TimePoint last_entry_;
  TimePoint rechecked_at_;
  size_t tokenizer_turn_ = 0;
  double retry_credit_ = max_retry_credit;
};

}  // namespace davit::gateway
