// Decides when and where each request of one pool goes. It has no clock, lock or socket, so the gateway, the endpoint
// picker and the simulator all drive the same code.
#pragma once

#include "routing/strategy.hpp"
#include "routing/waiting_line.hpp"

namespace davit::routing {

// How often to read the metrics of each busy replica in a pool of this size. Nothing else tells a router that time has
// passed.
inline Duration reading_interval(size_t replicas) { return std::max<Duration>(100ms, 2ms * replicas); }

// A request's standing with a router, from `enter` until `leave`. It must not move meanwhile.
struct Ticket {
  const Request* request = nullptr;
  // Set while it waits.
  std::optional<WaitingLine::Place> place;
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
struct Traffic {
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
  using OnDispatch = std::function<void(Ticket&)>;

  explicit Router(OnDispatch on_dispatch) : on_dispatch_(std::move(on_dispatch)) {}

  // A replica that is left out must live on until its requests have left.
  void update(Options options, std::vector<Replica*> replicas, TimePoint now);

  // Gives the request a replica, or else a place in the queue.
  void enter(Ticket& ticket, TimePoint now);
  void note_first_byte(Ticket& ticket, Symptom symptom, TimePoint now);
  void leave(Ticket& ticket, Symptom symptom, const std::optional<Usage>& usage, TimePoint now);
  // `report` is empty if the replica's metrics could not be read.
  void observe(Replica& replica, std::optional<Report> report, TimePoint now);
  // To be called several times a second, with the arguments of Replica::check_progress.
  void check_progress(Replica& replica, bool has_output, TimePoint now);
  // Gives replicas to the waiting requests that can have one by now.
  void advance(TimePoint now);

  // Sends a waiting request on, however busy the engines are. False if every replica for it is at its limit.
  bool insist(Ticket& ticket, TimePoint now);
  void withdraw(Ticket& ticket);

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }
  [[nodiscard]] const RoutingContext& context() const { return context_; }
  [[nodiscard]] const std::vector<Replica*>& replicas() const { return replicas_; }
  [[nodiscard]] const WaitingLine& line() const { return queue_; }
  [[nodiscard]] bool has_replica_for(const Request& request) const;
  // Whether a dispatched request that has had no answer should leave its stalled replica for another.
  [[nodiscard]] bool should_move(const Ticket& ticket, TimePoint now) const;
  // The other replicas that could serve a dispatched request, least loaded first.
  [[nodiscard]] std::vector<const Replica*> fallbacks_for(const Ticket& ticket, size_t count, TimePoint now);

 private:
  enum class DispatchMode : std::uint8_t { when_ready, at_once };

  size_t find_candidates(const Request& request, DispatchMode mode, TimePoint now);
  // The choice has no replica if none is free. Otherwise it is where the request went, or what it waits for.
  Choice try_dispatch(Ticket& ticket, DispatchMode mode, TimePoint now);
  [[nodiscard]] bool is_ready(const Replica& replica, double uncached_tokens, TimePoint now) const;

  void count_start(const Ticket& ticket, TimePoint first_token);
  void centre_latency_models();

  OnDispatch on_dispatch_;
  Options options_;
  std::vector<Replica*> replicas_;
  WaitingLine queue_;
  // That of an ordinary replica.
  Pace typical_latency_;
  RoutingContext context_;
  Traffic traffic_;
  double answers_ = 0;
  std::uint64_t turns_ = 0;
  std::vector<Replica*> candidates_;
};

}  // namespace davit::routing
