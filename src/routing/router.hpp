// Decides when and where each request of one pool goes. It has no clock, lock or socket, so the gateway, the endpoint
// picker and the simulator all drive the same code.
#pragma once

#include "routing/active_request.hpp"
#include "routing/collisions.hpp"
#include "routing/split.hpp"

namespace davit::routing {

// How often to read the metrics of each busy replica in a pool of this size. Nothing else tells a router that time has
// passed.
inline Duration reading_interval(size_t replicas) { return std::max<Duration>(100ms, 2ms * replicas); }

// Running totals of the router's own requests.
struct RouterStats {
  double requests = 0;
  double prompt_tokens = 0;
  // Those that have had their first token, and those of them that had it late for want of a free replica.
  double started = 0;
  double late = 0;
};

// How many seconds of a link the KV cache of a decoder's mean request takes up. Both are zero until that is measured.
struct TransferTimes {
  double of_any = 0;
  double of_split = 0;
};

// What a router has learned of its pool as a whole, for one that is starting.
struct LearnedPool {
  LatencyModel::PoolCosts costs;
  RoutingContext traffic;
};

class Router {
 public:
  struct Options {
    Strategy strategy = Strategy::least_outstanding;
    Share share;
    // After this long, a request gets turns whatever its priority.
    Duration overdue_after = 30s;
    Duration first_token_target = 2s;
    // Given for decoders that have prefill replicas. An answer whose mean gap is longer then counts as late too.
    std::optional<Duration> token_gap_target;
  };
  // Told of each request as it is given a replica.
  using OnDispatch = std::function<void(ActiveRequest&)>;

  // `link` is null for a router that will never have peers.
  explicit Router(OnDispatch on_dispatch, PeerLink* link = nullptr)
      : on_dispatch_(std::move(on_dispatch)), link_(link) {}

  // A replica that is left out must live on until its requests have left.
  void update(Options options, std::vector<Replica*> replicas, TimePoint now);

  // Empty if no healthy replica may serve it.
  [[nodiscard]] std::optional<Quote> quote(const Request& request, TimePoint now);
  // Gives the request a replica, or else a place in the queue.
  void enter(ActiveRequest& active, TimePoint now);
  void note_first_byte(ActiveRequest& active, HealthSignal health_signal, TimePoint now);
  void leave(ActiveRequest& active, HealthSignal health_signal, const std::optional<Usage>& usage, TimePoint now);
  // `report` is empty if the replica's metrics could not be read.
  void observe(Replica& replica, std::optional<LoadReport> report, TimePoint now);
  // To be called several times a second, with the arguments of Replica::check_progress.
  void check_progress(Replica& replica, bool has_output, TimePoint now);
  // Gives replicas to the waiting requests that can have one by now.
  void advance(TimePoint now);

  // Sends a waiting request on, however busy the engines are. False if every replica for it is at its limit.
  bool dispatch_now(ActiveRequest& active, TimePoint now);
  // Takes a waiting request out of the queue for good. It must still leave.
  void give_up(ActiveRequest& active, TimePoint now);

  // Publishes each of its requests again, for a peer that has just begun to listen.
  void republish();
  [[nodiscard]] LearnedPool learned() const { return {typical_latency_.pool_costs(), context_}; }
  // Neither replaces what it has had the time to learn for itself.
  void adopt(const LearnedPool& learned);
  void adopt(const LearnedReplica& learned);

  [[nodiscard]] const RouterStats& stats() const { return stats_; }
  [[nodiscard]] const RoutingContext& context() const { return context_; }
  [[nodiscard]] double mean_token_gap() const { return mean_token_gap_; }
  [[nodiscard]] TransferTimes transfer_times() const;
  [[nodiscard]] const std::vector<Replica*>& replicas() const { return replicas_; }
  // It holds peers' requests too, which `waiting` does not count.
  [[nodiscard]] const RequestQueue& queue() const { return queue_; }
  [[nodiscard]] size_t waiting() const { return waiting_; }
  [[nodiscard]] bool has_replica_for(const Request& request) const;
  // Whether a dispatched request that has had no answer should leave its stalled replica for another.
  [[nodiscard]] bool should_move(const ActiveRequest& active, TimePoint now) const;
  // The other replicas that could serve a dispatched request, least loaded first.
  [[nodiscard]] std::vector<const Replica*> fallbacks_for(const ActiveRequest& active, size_t count, TimePoint now);

 private:
  friend class PeerRequests;

  enum class DispatchMode : std::uint8_t { when_ready, at_once };

  // These are the same for its own requests and for its peers'. None gives a waiting request a replica.
  void configure(Options options, std::vector<Replica*> replicas);
  void enqueue(ActiveRequest& active, Duration delay, double cost);
  void withdraw(ActiveRequest& active);
  void book(ActiveRequest& active, const Choice& choice, TimePoint now);
  void release(ActiveRequest& active, const std::optional<Usage>& usage, TimePoint now);

  // For how long a waiting request lets shorter ones pass.
  [[nodiscard]] Duration delay_for(double prefill_seconds) const;
  // For a peer's request that the peer has dispatched.
  void count_turn(ActiveRequest& active, TimePoint now);
  [[nodiscard]] bool has_listeners() const { return link_ != nullptr && link_->has_listeners(); }

  bool serve_queue(TimePoint now);
  size_t find_candidates(const Request& request, DispatchMode mode, TimePoint now);
  // The choice has no replica if none is free. Otherwise it is where the request should go, or what it should wait for.
  Choice choose_for(ActiveRequest& active, DispatchMode mode, TimePoint now);
  // For a waiting request whose replica is ready.
  RequestQueue::Outcome give_turn(ActiveRequest& active, const Choice& choice, TimePoint now);
  void dispatch(ActiveRequest& active, const Choice& choice, TimePoint now);
  void measure_tolerated_queue();
  [[nodiscard]] bool has_room(const Replica& replica) const;
  [[nodiscard]] bool is_ready_for(const Request& request, const Choice& choice, TimePoint now) const;
  [[nodiscard]] bool is_ready(const Replica& replica, double uncached_tokens, TimePoint now) const;

  void count_start(const ActiveRequest& active, TimePoint first_token);
  void count_token_gaps(const ActiveRequest& active, double output_tokens, TimePoint now);
  void centre_latency_models();

  OnDispatch on_dispatch_;
  PeerLink* link_;
  Options options_;
  std::vector<Replica*> replicas_;
  RequestQueue queue_;
  std::vector<ActiveRequest*> own_requests_;
  size_t waiting_ = 0;
  bool has_reservations_ = false;
  Collisions collisions_;
  // That of an ordinary replica.
  LatencyModel typical_latency_;
  RoutingContext context_;
  RouterStats stats_;
  // Of its own recent answers, in seconds. It is measured only where there is a target for it.
  double mean_token_gap_ = 0;
  // The tokens that recent requests had transferred: of them all, and of those that were split.
  double mean_transferred_ = 0;
  double mean_transferred_if_split_ = 0;
  std::uint64_t splits_ = 0;
  // These number requests as they come, and as they are dispatched.
  std::uint64_t arrivals_ = 0;
  std::uint64_t turns_ = 0;
  std::vector<Replica*> candidates_;
};

}  // namespace davit::routing
