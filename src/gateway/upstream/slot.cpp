#include "gateway/upstream/slot.hpp"

#include <algorithm>

namespace davit::gateway {
namespace {

// An ejected replica's back-off ends, and a held request becomes a queued one, with nothing to announce it.
constexpr Duration recheck_interval = 1s;

}  // namespace

routing::HealthSignal health_signal_of(int status) {
  if (status >= 500) return routing::HealthSignal::server_error;
  return status >= 400 ? routing::HealthSignal::unknown : routing::HealthSignal::success;
}

routing::HealthSignal health_signal_of(const StreamError& error) {
  return error.is_refusal ? routing::HealthSignal::unknown : routing::HealthSignal::server_error;
}

Slot::Slot(Pool& pool, const routing::Request& routing_request)
    : ActiveRequest{.request = &routing_request, .stamp = WallClock::now()}, pool_(pool) {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.enter(*this);
}

Slot::~Slot() {
  if (!has_left_) leave();
}

ReplicaTime Slot::leave() {
  has_left_ = true;
  const std::scoped_lock lock(pool_.mutex_);
  const TimePoint now = Clock::now();
  pool_.activity_.end_request(now);
  pool_.router_.leave(*this, health_signal_, usage_, now);
  return replica_ ? replica_->charge_for(replica_seconds) : ReplicaTime();
}

void Slot::take_replica() {
  auto& chosen = static_cast<Replica&>(*choice.replica);
  replica_ = chosen.shared_from_this();
  endpoint_ = chosen.endpoint;
  if (const std::string_view name = chosen.name_for(request->model); name != request->model) engine_model_ = name;
  is_for_adapter_ = std::ranges::count(chosen.adapters, request->model) > 0;
  if (wake_) wake_();
}

std::optional<Duration> Slot::time_to_wait(Timeouts timeouts, const std::function<void()>& wake) {
  const std::scoped_lock lock(pool_.mutex_);
  const TimePoint now = Clock::now();
  if (place && wake_ && now - pool_.rechecked_at_ > recheck_interval / 4) {
    pool_.rechecked_at_ = now;
    pool_.router_.advance(now);
  }
  if (place && sheds_at && now >= *sheds_at) pool_.shed_if_overflowing(*this);
  if (!place) return std::nullopt;
  if (!wake_) wake_ = wake;

  const bool held = !pool_.router_.has_replica_for(*request);
  if (held) queued_since_ = now;
  const Duration limit = held ? timeouts.held : timeouts.queued;
  const Duration left = (held ? place->arrived : queued_since_) + limit - now;
  if (left > 0s) return std::min({left, recheck_interval, sheds_at.value_or(TimePoint::max()) - now});
  wake_ = nullptr;
  time_out(held, limit, now);
  return std::nullopt;
}

// A request that no limit stops has waited only for a better turn, and now goes on to queue in an engine.
void Slot::time_out(bool held, Duration waited, TimePoint now) {
  if (request->priority >= 0 && pool_.router_.dispatch_now(*this, now)) return;
  std::string cause = fmt::format("no replica was {} within {} ({})", held ? "ready" : "free", format_duration(waited),
                                  held ? "--hold-timeout" : "--queue-timeout");
  pool_.reject(*this, held ? pool_.still_starting(*request, std::move(cause))
                           : LocalReply{pool_.overflow_status(*request), "queue_timeout", std::move(cause), 1});
}

Strings Slot::fallbacks(size_t count) const {
  const std::scoped_lock lock(pool_.mutex_);
  Strings addresses;
  for (const routing::Replica* other : pool_.router_.fallbacks_for(*this, count, Clock::now())) {
    addresses.push_back(static_cast<const Replica*>(other)->host);
  }
  return addresses;
}

bool Slot::should_move() const {
  const std::scoped_lock lock(pool_.mutex_);
  return pool_.router_.should_move(*this, Clock::now());
}

bool Slot::has_stalled() const {
  const std::scoped_lock lock(pool_.mutex_);
  return replica_->has_stalled_on(booking, Clock::now());
}

std::uint64_t Slot::estimate_output() const {
  const std::scoped_lock lock(pool_.mutex_);
  const routing::LatencyModel& latency = replica_->latency;
  const double prefill = (booking.ahead + booking.uncached) * latency.seconds_per_prefill_token();
  const double generating = std::max(0.0, to_seconds(Clock::now() - booking.sent_at) - prefill);
  return static_cast<std::uint64_t>(generating / latency.seconds_per_step(replica_->context_tokens));
}

void Slot::note_first_byte(routing::HealthSignal health_signal) {
  const std::scoped_lock lock(pool_.mutex_);
  const TimePoint now = Clock::now();
  if (replica_->first_answer == 0s && health_signal == routing::HealthSignal::success) {
    replica_->first_answer = now - booking.sent_at;
  }
  pool_.router_.note_first_byte(*this, health_signal, now);
}

}  // namespace davit::gateway
