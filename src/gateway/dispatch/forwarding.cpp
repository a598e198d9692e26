#include "gateway/dispatch/forwarding.hpp"

#include "gateway/dispatch/model_access.hpp"

namespace davit::gateway {

RoutingInput Forwarding::routing_input() const {
  return {.parsed = context.parsed,
          .body = context.body,
          .path = context.path,
          .header = [&request = context.request](std::string_view name) { return request.field(name); },
          .key = context.key(),
          .model_override = target.fallback_model,
          .group = target.group(),
          .subset = context.stored != nullptr ? std::span(&context.stored->replica_id, 1) : std::span(target.subset)};
}

http::Task<HttpResult<>> Forwarding::wait(Slot& slot, Slot::Timeouts timeouts) const {
  const Waiter waiter{.timeouts = timeouts,
                      .sleep = std::bind_front(&Downstream::sleep, &downstream),
                      .wake = [&loop = downstream.loop, resume = downstream.client.waker()] { loop.post(resume); }};
  co_return co_await await_slot(slot, waiter, context.record);
}

HttpResult<> Forwarding::check(const Slot& slot, const Pool& pool, std::string_view model) const {
  if (!slot.result()) return slot.result();
  // It left the list while this waited, and SGLang would answer with the base model.
  if (target.is_adapter && !slot.is_for_adapter()) {
    return refuse(404, "model_not_found", "the adapter {} has been removed", model);
  }
  return check_grant(context, model, pool, slot);
}

}  // namespace davit::gateway
