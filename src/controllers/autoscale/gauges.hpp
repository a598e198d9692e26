// The metrics that llm-d's autoscaler publishes, by which another autoscaler can follow Davit's decisions, and those of
// endpoints' roles.
#pragma once

#include "base/metrics.hpp"
#include "controllers/autoscale/actuator.hpp"

namespace davit::controllers::autoscale {

metrics::TextEncoder write_gauges(const std::vector<Workload>& workloads, const ScaleHistories& histories,
                                  const metrics::LatencyHistogram& rounds);

}  // namespace davit::controllers::autoscale
