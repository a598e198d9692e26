// A request on its way to one of the models that may answer it.
#pragma once

#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/fallback.hpp"
#include "gateway/dispatch/scheduling.hpp"

namespace davit::gateway {

struct Forwarding {
  const Target& target;
  // Whether another model will be tried, which is better than the same replica again.
  bool has_next;
  const DispatchContext& dispatch;
  const RequestContext& context;
  const Downstream& downstream;

  // It points into the target and the context.
  [[nodiscard]] RoutingInput routing_input() const;
  [[nodiscard]] Slot::Timeouts timeouts() const {
    return {dispatch.settings.queue_timeout, dispatch.settings.hold_timeout};
  }
  // For a slot that was queued.
  http::Task<HttpResult<>> wait(Slot& slot, Slot::Timeouts timeouts) const;
  // For a slot in `pool` that no longer waits: whether it has a replica that may be sent this request for `model`.
  [[nodiscard]] HttpResult<> check(const Slot& slot, const Pool& pool, std::string_view model) const;
};

}  // namespace davit::gateway
