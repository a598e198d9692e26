#include "controllers/autoscale/round_inputs.hpp"

#include <algorithm>

namespace davit::controllers::autoscale {
namespace {

// Whatever the role of either.
bool holds(const scaling::Demand& demand, const Workload& workload) {
  if (demand.ns != workload.reference.key.ns) return false;
  if (workload.endpoint) {
    return std::ranges::count(demand.endpoints, workload.endpoint->metadata.key.name, &scaling::EndpointDemand::name) >
           0;
  }
  const auto is_there = [&](const api::PodPtr& pod) {
    return std::ranges::count(demand.replicas, pod->metadata.key.name, &scaling::ReplicaDemand::name) > 0;
  };
  return std::ranges::count(demand.models, workload.model) > 0 ||
         (workload.target != nullptr && std::ranges::any_of(workload.target->pod_summary().serving, is_there));
}

}  // namespace

std::optional<scaling::Demand> total_demand(const GatewayReports& reports, std::span<Workload* const> workloads,
                                            bool is_prefill) {
  std::optional<scaling::Demand> total;
  for (const scaling::Demand& demand : reports.pools) {
    if (demand.is_prefill != is_prefill) continue;
    if (std::ranges::none_of(workloads, [&](const Workload* workload) { return holds(demand, *workload); })) continue;
    total ? total->add(demand) : void(total = demand);
  }
  return total;
}

std::string RoundInputs::reports_error() const { return reports.silent == 0 ? "" : "a gateway is silent"; }

std::set<std::string> subjects_to_hurry(std::span<const Workload> workloads, const GatewayReports& reports) {
  std::set<ObjectKey> models;
  for (const scaling::Demand& pool : reports.pools) {
    if (pool.waiting == 0) continue;
    for (const Workload& workload : workloads) {
      if (holds(pool, workload)) models.insert(workload.model_key());
    }
  }
  // A model is sized only once all of its variants have been read.
  std::set<std::string> subjects;
  for (const Workload& workload : workloads) {
    const ObjectKey model = workload.model_key();
    if (models.contains(model)) subjects.insert({model.text(), workload.reference.identity()});
  }
  return subjects;
}

std::vector<scaling::EngineLoad> read_engines(Workload& workload, const RoundInputs& round, bool are_required) {
  std::vector<scaling::EngineLoad> loads;
  if (workload.endpoint && !workload.endpoint->has_metrics) {
    if (are_required) workload.metrics_error = "no gateway reports its traffic, and its metrics are turned off";
    return loads;
  }
  for (const api::PodPtr& pod : workload.target->pod_summary().serving) {
    const auto latest = round.metric_client.read_engine(pod, workload.model_key());
    if (latest.outcome && *latest.outcome) {
      loads.push_back(**latest.outcome);
      workload.deletion_costs[pod->metadata.key.name] = loads.back().running + loads.back().waiting;
    } else if (workload.metrics_error.empty() && (are_required || latest.has_ever_answered)) {
      workload.metrics_error =
          fmt::format("{}: {}", pod->metadata.key.name,
                      latest.outcome ? latest.outcome->error().message : "its metrics have yet to be read");
    }
  }
  return loads;
}

}  // namespace davit::controllers::autoscale
