#include "gateway/dispatch/forward.hpp"

#include "gateway/dispatch/model_access.hpp"
#include "gateway/dispatch/relay.hpp"
#include "gateway/dispatch/scheduling.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;

constexpr int max_attempts = 5;
// Before trying again the replica that has just failed, for want of another.
constexpr Duration retry_pause = 100ms;

// The cache_salt that the engine will see, as far as routing depends on it.
std::string routing_salt(const RequestContext& context, const Backend& backend) {
  const bool is_by_team =
      context.caller != nullptr && routing::uses_caches(backend.policy->strategy) && backend.pool->takes_cache_salt();
  const std::string salt = is_by_team ? team_salt(context, *backend.endpoint) : "";
  return salt.empty() ? text_of(context.parsed.cache_salt) : salt;
}

Task<bool> sleep_with_heartbeat(const Downstream& downstream, Duration longest) {
  const Duration until_heartbeat = downstream.heartbeat.time_left();
  Io io = Io::ok;
  if (until_heartbeat <= 0s) {
    io = co_await downstream.heartbeat.beat();
  } else {
    io = co_await downstream.client.pause(std::min(longest, until_heartbeat));
  }
  co_return io != Io::closed;
}

Waiter waiter_for(const Downstream& downstream, const Settings& settings) {
  return {.timeouts = {settings.queue_timeout, settings.hold_timeout},
          .sleep = std::bind_front(sleep_with_heartbeat, std::cref(downstream)),
          .wake = [&loop = downstream.loop, resume = downstream.client.waker()] { loop.post(resume); }};
}

// A request that kills engines must not go round the fleet, and one that timed out may still be running.
bool may_retry(AttemptResult result, int deliveries, Pool& pool) {
  using enum AttemptResult;
  if (result == quoted_error || result == timed_out || result == out_of_sockets || deliveries > 1) return false;
  return result == unreachable || pool.spend_retry();
}

}  // namespace

Task<HttpResult<>> forward(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream,
                           const Backend& backend, bool is_pinned) {
  RequestRecord& record = context.record;
  Pool& pool = *backend.pool;
  const std::string salt = routing_salt(context, backend);
  RoutingInput input{.parsed = context.parsed,
                     .body = context.body,
                     .path = context.path,
                     .header = [&context](std::string_view name) { return context.request.field(name); },
                     .salt = salt,
                     .key = context.key()};
  if (context.stored != nullptr) input.subset = {&context.stored->replica_id, 1};
  if (is_pinned) input.group = group_of(backend.endpoint->key);
  HttpResult<routing::Request> request = co_await describe_request(input, backend, dispatch.connections);
  if (!request) co_return std::unexpected(request.error());

  for (int deliveries = 0;;) {
    Slot slot(pool, *request);
    if (slot.was_queued()) {
      const Waiter waiter = waiter_for(downstream, dispatch.settings);
      const HttpResult<> waited = co_await await_slot(slot, waiter, record);
      if (!waited) co_return waited;
    }
    if (!slot.result()) co_return slot.result();
    if (const HttpResult<> granted = check_grant(context, request->model, pool, slot); !granted) co_return granted;
    if (slot.replica().get() == request->avoid) co_await downstream.client.pause(retry_pause * record.attempts);

    record_attempt(slot, record);
    Relay relay(dispatch, context, downstream, slot, deliveries == 0 && slot.had_alternatives());
    const AttemptResult result = co_await relay.run();
    if (result == AttemptResult::finished) co_return HttpResult<>();
    deliveries += result == AttemptResult::unreachable ? 0 : 1;
    if (record.attempts == max_attempts || !may_retry(result, deliveries, pool)) {
      co_return std::unexpected(relay.reply_for(result));
    }
    request->avoid = record.replica.get();
  }
}

}  // namespace davit::gateway
