// The steps that admit a request and get it a slot on a replica. The gateway and the picker take the same ones.
#pragma once

#include "base/atomic_value.hpp"
#include "gateway/dispatch/request_context.hpp"
#include "gateway/upstream/slot.hpp"

namespace davit::gateway {

// Gives the routes to serve a request by, unless `in_progress` others are as many as may be, or routes are not known.
HttpResult<std::shared_ptr<const RouteTable>> admit(size_t in_progress, const Settings& settings,
                                                    const AtomicValue<RouteTable>& routes);

void record_backend(const Backend& backend, const RouteTable& table, RequestRecord& record);

// What the router is told, which points into `input` and the back end's policy.
http::Task<HttpResult<routing::Request>> describe_request(const RoutingInput& input, const Backend& backend,
                                                          ConnectionPool& connections);

// How a request waits for its slot.
struct Waiter {
  Slot::Timeouts timeouts;
  // Sleeps for at most this long, and gives false if the caller has left.
  std::function<http::Task<bool>(Duration)> sleep;
  // Ends that sleep, from any thread.
  std::function<void()> wake;
};

// For a slot that was queued. It ends when the slot has its result, and fails only if the caller has left.
http::Task<HttpResult<>> await_slot(Slot& slot, const Waiter& waiter, RequestRecord& record);

void record_attempt(const Slot& slot, RequestRecord& record);
void record_prefill_attempt(const Slot& slot, RequestRecord& record);
// Frees the slot of the attempt that has answered. Time that gave the caller nothing is left to count as idle.
void record_release(Slot& slot, RequestRecord& record);

}  // namespace davit::gateway
