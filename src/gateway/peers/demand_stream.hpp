// Tells the leading operator what is asked of this gateway: a line each second, and at once when a request is held.
#pragma once

#include "base/atomic_value.hpp"
#include "base/notifier.hpp"
#include "gateway/telemetry/request_metrics.hpp"
#include "http/server.hpp"

namespace davit::gateway {

// Returns when the caller leaves, or `held` is closed.
void stream_demand(const AtomicValue<RouteTable>& routes, RequestMetrics& metrics, Notifier& held,
                   http::Responder& responder);

}  // namespace davit::gateway
