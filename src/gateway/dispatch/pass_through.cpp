#include "gateway/dispatch/pass_through.hpp"

#include "gateway/dispatch/forwarding.hpp"
#include "gateway/dispatch/picker_call.hpp"
#include "gateway/dispatch/proxy.hpp"

namespace davit::gateway {
namespace {

constexpr int max_servers_tried = 3;

// Empty if there is to be another attempt.
std::optional<HttpResult<>> outcome_of(const Attempt& attempt, const RequestRecord& record) {
  if (attempt.result == AttemptResult::finished) return HttpResult<>();
  if (attempt.result == AttemptResult::unreachable && record.attempts < max_servers_tried) return std::nullopt;
  return HttpResult<>(std::unexpect, attempt.reply);
}

}  // namespace

http::Task<HttpResult<>> pass_to_service(const DispatchContext& dispatch, const RequestContext& context,
                                         const Downstream& downstream, const Destination& service) {
  if (service.servers.empty()) co_return refuse(503, "no_endpoint", "{} has no ready pod", service.title);
  RequestRecord& record = context.record;
  for (std::uint64_t turn = service.turn++;; ++turn) {
    ++record.attempts;
    record.replica = service.servers[turn % service.servers.size()];
    Proxy proxy(dispatch, context, downstream, record.replica, nullptr);
    const Attempt attempt = co_await proxy.run();
    if (std::optional<HttpResult<>> outcome = outcome_of(attempt, record)) co_return std::move(*outcome);
  }
}

http::Task<HttpResult<>> pass_to_pool(const DispatchContext& dispatch, const RequestContext& context,
                                      const Downstream& downstream, const Target& target) {
  const Forwarding forwarding{target, false, dispatch, context, downstream};
  RequestRecord& record = context.record;
  Pool& pool = *target.backend.pool;
  routing::Request request = target.backend.policy->describe(forwarding.routing_input());
  if (context.picker != nullptr) context.picker->edit(context.request);
  while (true) {
    Slot slot(pool, request);
    HttpResult<> usable;
    if (slot.was_queued()) usable = co_await forwarding.wait(slot, forwarding.timeouts());
    if (usable) usable = forwarding.check(slot, pool, request.model);
    // The pool may have gained its first engine since the route was chosen, and the caller has shown no key.
    if (usable && !record.is_inference && !slot.replica()->is_ordinary) {
      usable = refuse(503, "no_endpoint", "the pool's pods have become model servers");
    }
    if (!usable) co_return usable;

    record_attempt(slot, record);
    Proxy proxy(dispatch, context, downstream, slot.replica(), &slot);
    const Attempt attempt = co_await proxy.run();
    if (std::optional<HttpResult<>> outcome = outcome_of(attempt, record)) {
      if (*outcome) record_release(slot, record);
      co_return std::move(*outcome);
    }
    context.end_attempt(downstream.client);
    target.prepare_retry(request, *record.replica);
  }
}

}  // namespace davit::gateway
