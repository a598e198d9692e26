// What is said of a workload after a round: a VariantAutoscaling's status, an endpoint's condition, and llm-d's gauges.
#pragma once

#include "base/metrics.hpp"
#include "controllers/autoscale/workload.hpp"

namespace davit::controllers::autoscale {

// What is kept about a workload from round to round.
struct ScaleHistory {
  // The last count that was decided on, and why.
  std::optional<int> replicas;
  std::string decision;
  // Why that count could not be written; empty if nothing has failed.
  std::string write_error;
  TimePoint retry_at;
  // By direction and reason.
  std::map<std::pair<std::string, std::string>, double> changes;
};
using ScaleHistories = std::map<std::string, ScaleHistory>;

// The template's, or else that of llm-d's label.
std::string accelerator_of(const Workload& workload);
Json render_variant_status(const Workload& workload, const ScaleHistory& history, WallTime now);
Condition endpoint_condition(const Workload& workload, const ScaleHistory& history);
Condition left_to(const std::string& foreign_scaler);
// The histories are by the uids of the workloads' objects.
metrics::Page write_gauges(const std::vector<Workload>& workloads, const ScaleHistories& histories,
                           const metrics::LatencyHistogram& rounds);

}  // namespace davit::controllers::autoscale
