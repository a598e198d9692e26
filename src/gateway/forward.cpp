#include "gateway/forward.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;

constexpr int max_attempts = 5;
// Before trying again the replica that has just failed, for want of another.
constexpr Duration retry_pause = 100ms;
// A held request looks this often for whether it has become a queued one, which has a shorter deadline.
constexpr Duration recheck_interval = 1s;

// False if the caller left.
Task<bool> await_replica(const Call& call, Slot& slot) {
  const Settings& settings = call.worker.shared.settings;
  const std::function<void()> wake = [&loop = call.worker.loop, resume = call.client.waker()] { loop.post(resume); };
  const TimePoint began = Clock::now();
  TimePoint queued_since = began;
  Io outcome = Io::ok;
  while (outcome != Io::closed && slot.must_wait(wake)) {
    const TimePoint now = Clock::now();
    const bool held = slot.is_held();
    if (held) queued_since = now;
    const Duration limit = held ? settings.hold_timeout : settings.queue_timeout;
    const Duration left = (held ? began : queued_since) + limit - now;
    if (left <= 0s) {
      slot.give_up(held ? "--hold-timeout" : "--queue-timeout", limit);
    } else {
      outcome = co_await call.client.pause(std::min(left, recheck_interval));
    }
  }
  call.record.queued += Clock::now() - began;
  co_return outcome != Io::closed;
}

// A request that kills engines must not go round the fleet, and one that timed out may still be running.
bool may_retry(Outcome outcome, int deliveries, Pool& pool) {
  if (outcome == Outcome::timed_out || outcome == Outcome::out_of_sockets || deliveries > 1) return false;
  return outcome == Outcome::unreachable || pool.spend_retry();
}

}  // namespace

Task<Verdict<>> forward(const Call& call, Pool& pool, const Key* only, int priority) {
  Record& record = call.record;
  routing::Fingerprint prompt;
  if (pool.strategy() == routing::Strategy::prefix_aware) call.body.fingerprint(prompt);
  Claim claim{.prompt = &prompt, .only = only, .priority = priority};

  for (int deliveries = 0;;) {
    Slot slot(pool, claim);
    if (slot.was_queued()) {
      const bool still_here = co_await await_replica(call, slot);
      if (!still_here) co_return caller_left();
    }
    if (!slot.verdict()) co_return slot.verdict();
    if (slot.replica().get() == claim.avoid) co_await call.client.pause(retry_pause * record.attempts);
    ++record.attempts;
    record.endpoint = slot.endpoint();
    record.replica = slot.replica();
    record.why_chosen = slot.choice().reason;

    Relay relay(call, slot, deliveries == 0 && slot.had_alternatives());
    const Outcome outcome = co_await relay.run();
    if (outcome == Outcome::finished) co_return Verdict<>();
    deliveries += outcome == Outcome::unreachable ? 0 : 1;
    if (record.attempts == max_attempts || !may_retry(outcome, deliveries, pool)) {
      co_return std::unexpected(relay.explain(outcome));
    }
    claim.avoid = record.replica.get();
  }
}

}  // namespace davit::gateway
