// Decides when and where each request of one pool goes. It has no clock, lock or socket, so the gateway, the endpoint
// picker and the simulator all drive the same code.
#pragma once

#include "routing/request_queue.hpp"
#include "routing/strategy.hpp"

namespace davit::routing {

// How often to read the metrics of each busy replica in a pool of this size. Nothing else tells a router that time has
// passed.
inline Duration reading_interval(size_t replicas) { return std::max<Duration>(100ms, 2ms * replicas); }

// A request's standing with a router, from `enter` until `leave`. It must not move meanwhile.
struct ActiveRequest {
  const Request* request = nullptr;
  // Set while it waits.
  std::optional<RequestQueue::Place> place;
  // Its replica is null until it has been given one.
  Choice choice;
  Booking booking;
  TimePoint arrived;
  // Whether its answer began well.
  bool is_answered = false;
  // How many replicas it could have gone to, busy or not.
  size_t alternatives = 0;
};

// Running totals.
struct RouterStats {
  double requests = 0;
  double prompt_tokens = 0;
  // Those that have had their first token, and those of them that had it late for want of a free replica.
  double started = 0;
  double late = 0;
};

class Router {
 public:
  struct Options {
    Strategy strategy = Strategy::least_outstanding;
    std::uint32_t gateways = 1;
    // After this long, a request gets turns whatever its priority.
    Duration overdue_after = 30s;
    Duration first_token_target = 2s;
  };
  // Told of each request as it is given a replica.
  using OnDispatch = std::function<void(ActiveRequest&)>;

  explicit Router(OnDispatch on_dispatch) : on_dispatch_(std::move(on_dispatch)) {}

  // A replica that is left out must live on until its requests have left.
  void update(Options options, std::vector<Replica*> replicas, TimePoint now);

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
  void withdraw(ActiveRequest& active);

  [[nodiscard]] const RouterStats& stats() const { return stats_; }
  [[nodiscard]] const RoutingContext& context() const { return context_; }
  [[nodiscard]] const std::vector<Replica*>& replicas() const { return replicas_; }
  [[nodiscard]] const RequestQueue& queue() const { return queue_; }
  [[nodiscard]] bool has_replica_for(const Request& request) const;
  // Whether a dispatched request that has had no answer should leave its stalled replica for another.
  [[nodiscard]] bool should_move(const ActiveRequest& active, TimePoint now) const;
  // The other replicas that could serve a dispatched request, least loaded first.
  [[nodiscard]] std::vector<const Replica*> fallbacks_for(const ActiveRequest& active, size_t count, TimePoint now);

 private:
  enum class DispatchMode : std::uint8_t { when_ready, at_once };

  size_t find_candidates(const Request& request, DispatchMode mode, TimePoint now);
  // The choice has no replica if none is free. Otherwise it is where the request went, or what it waits for.
  Choice try_dispatch(ActiveRequest& active, DispatchMode mode, TimePoint now);
  [[nodiscard]] bool is_ready(const Replica& replica, double uncached_tokens, TimePoint now) const;

  void count_start(const ActiveRequest& active, TimePoint first_token);
  void centre_latency_models();

  OnDispatch on_dispatch_;
  Options options_;
  std::vector<Replica*> replicas_;
  RequestQueue queue_;
  // That of an ordinary replica.
  LatencyModel typical_latency_;
  RoutingContext context_;
  RouterStats stats_;
  double answers_ = 0;
  std::uint64_t turns_ = 0;
  std::vector<Replica*> candidates_;
};

}  // namespace davit::routing
