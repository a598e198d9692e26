// A request's place in a pool: in the queue, and then on a replica. Destroying it gives up whichever it holds.
#pragma once

#include "gateway/protocols/event_stream.hpp"
#include "gateway/upstream/pool.hpp"

namespace davit::gateway {

class Slot : private routing::ActiveRequest {
 public:
  // `routing_request` must outlive the slot.
  Slot(Pool& pool, const routing::Request& routing_request);
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot();

  [[nodiscard]] bool was_queued() const { return was_queued_; }
  struct Timeouts {
    Duration queued;
    // While the pool has no replica for it.
    Duration held;
  };
  // How long to sleep before asking again; empty once the wait is over. `wake` is called, on any thread, if it ends
  // sooner.
  std::optional<Duration> time_to_wait(Timeouts timeouts, const std::function<void()>& wake);

  // These are for a slot that no longer waits.
  [[nodiscard]] const HttpResult<>& result() const { return result_; }
  [[nodiscard]] const std::shared_ptr<Replica>& replica() const { return replica_; }
  [[nodiscard]] const EndpointPtr& endpoint() const { return endpoint_; }
  // The name that the replica must be sent.
  [[nodiscard]] std::string_view model() const { return engine_model_.empty() ? request->model : engine_model_; }
  // Whether the replica lists that name as a LoRA adapter.
  [[nodiscard]] bool is_for_adapter() const { return is_for_adapter_; }
  [[nodiscard]] std::string_view reason() const { return choice.reason; }
  [[nodiscard]] bool had_alternatives() const { return alternatives > 1; }
  // The addresses of other replicas, for a proxy to try in turn.
  [[nodiscard]] Strings fallbacks(size_t count) const;
  // Whether its replica has stalled, and a healthy one could take it.
  [[nodiscard]] bool should_move() const;
  // The same, whether or not there is another.
  [[nodiscard]] bool has_stalled() const;
  // How many tokens its replica has probably generated for it by now.
  [[nodiscard]] std::uint64_t estimate_output() const;
  // For each piece that the model has worked for.
  void note_output() {
    if (!replica_->has_output.load(std::memory_order_relaxed)) replica_->has_output = true;
  }
  // The prompt has been processed, and the replica has shown how it is.
  void note_first_byte(routing::HealthSignal health_signal);
  void note(routing::HealthSignal health_signal) { health_signal_ = health_signal; }
  // For an answer that ran to its end.
  void note(const routing::Usage& usage) { usage_ = usage; }
  // Gives up its place now, and returns its share of its replica's time. Nothing may follow this.
  ReplicaTime leave();

 private:
  friend class Pool;

  void take_replica();
  void time_out(bool held, Duration waited, TimePoint now);

  Pool& pool_;
  bool was_queued_ = false;
  bool has_left_ = false;
  // When it was last seen to have no replica to wait for, or else when it arrived.
  TimePoint queued_since_;
  std::function<void()> wake_;
  HttpResult<> result_;
  std::shared_ptr<Replica> replica_;
  EndpointPtr endpoint_;
  std::string engine_model_;
  bool is_for_adapter_ = false;
  routing::HealthSignal health_signal_ = routing::HealthSignal::unknown;
  std::optional<routing::Usage> usage_;
};

// How an engine's status reflects on it. One can refuse a bad request while its model is dead.
routing::HealthSignal health_signal_of(int status);
routing::HealthSignal health_signal_of(const StreamError& error);

}  // namespace davit::gateway
