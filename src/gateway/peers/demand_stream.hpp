// Tells the leading operator what is asked of this gateway: a line each second, and at once when a request is held.
#pragma once

#include "base/doorbell.hpp"
#include "base/published.hpp"
#include "gateway/telemetry/request_metrics.hpp"
#include "http/server.hpp"

namespace davit::gateway {

// Returns when the caller leaves, or `held` is closed.
void stream_demand(const Published<RouteTable>& routes, RequestMetrics& metrics, Doorbell& held,
                   http::Responder& responder);

}  // namespace davit::gateway
