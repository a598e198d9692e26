// The gauges that describe pools and their replicas as they stand.
#pragma once

#include "base/metrics.hpp"
#include "gateway/upstream/route_table.hpp"

namespace davit::gateway {

void write_pools(const RouteTable& table, metrics::TextEncoder& page);
metrics::Labels hyperpod_labels(const api::Endpoint& endpoint);

}  // namespace davit::gateway
