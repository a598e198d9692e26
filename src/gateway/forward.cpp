#include "gateway/forward.hpp"

#include "gateway/grants.hpp"
#include "gateway/tokenize.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;

constexpr int max_attempts = 5;
// Before trying again the replica that has just failed, for want of another.
constexpr Duration retry_pause = 100ms;

// False if the caller left.
Task<bool> await_replica(const Call& call, Slot& slot) {
  const Settings& settings = call.worker.shared.settings;
  const std::function<void()> wake = [&loop = call.worker.loop, resume = call.client.waker()] { loop.post(resume); };
  const TimePoint began = Clock::now();
  Io outcome = Io::ok;
  while (outcome != Io::closed) {
    const std::optional<Duration> wait = slot.time_to_wait({settings.queue_timeout, settings.hold_timeout}, wake);
    if (!wait) break;
    if (call.heartbeat.time_left() <= 0s) {
      outcome = co_await call.heartbeat.beat();
    } else {
      outcome = co_await call.client.pause(std::min(*wait, call.heartbeat.time_left()));
    }
  }
  call.record.queued += Clock::now() - began;
  co_return outcome != Io::closed;
}

// A request that kills engines must not go round the fleet, and one that timed out may still be running.
bool may_retry(Outcome outcome, int deliveries, Pool& pool) {
  if (outcome == Outcome::rejected || outcome == Outcome::timed_out || outcome == Outcome::out_of_sockets ||
      deliveries > 1) {
    return false;
  }
  return outcome == Outcome::unreachable || pool.spend_retry();
}

}  // namespace

Task<Verdict<>> forward(const Call& call, const Route& route, bool is_pinned) {
  Record& record = call.record;
  Pool& pool = *route.pool;
  const bool routes_by_salt =
      call.caller != nullptr && routing::uses_caches(route.policy->strategy) && pool.takes_cache_salt();
  std::string salt = routes_by_salt ? team_salt(call, *route.endpoint) : "";
  if (salt.empty()) salt = text_of(call.body.cache_salt);
  const Inquiry inquiry{call.body, call.reader.body(),
                        call.path, [&call](std::string_view name) { return call.request.field(name); },
                        salt,      call.key()};
  if (const Verdict<> allowed = check_kv_transfer(inquiry, *route.endpoint); !allowed) co_return allowed;
  routing::Request claim = route.policy->describe(inquiry);
  if (call.stored != nullptr) claim.subset = {&call.stored->replica_id, 1};
  if (is_pinned) claim.group = group_of(route.endpoint->key);
  if (route.policy->strategy == routing::Strategy::kv_aware) {
    claim.token_blocks = co_await tokenize(inquiry, claim, pool, call.worker.upstreams);
  }

  for (int deliveries = 0;;) {
    Slot slot(pool, claim);
    if (slot.was_queued()) {
      const bool still_here = co_await await_replica(call, slot);
      if (!still_here) co_return caller_left();
    }
    if (!slot.verdict()) co_return slot.verdict();
    if (const Verdict<> granted = check_grant(call, claim.model, pool, slot); !granted) co_return granted;
    if (slot.replica().get() == claim.avoid) co_await call.client.pause(retry_pause * record.attempts);
    ++record.attempts;
    record.endpoint = slot.endpoint();
    record.replica = slot.replica();
    record.why_chosen = slot.reason();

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
