#include "gateway/dispatch/forwarding.hpp"

#include "gateway/dispatch/model_access.hpp"

namespace davit::gateway {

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
