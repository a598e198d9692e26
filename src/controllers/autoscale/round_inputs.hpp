// What one round of the autoscaler knows of the load: the reports of gateways, and the metrics of engines.
#pragma once

#include <span>

#include "controllers/autoscale/demand_feed.hpp"
#include "controllers/autoscale/metric_client.hpp"
#include "controllers/autoscale/workload.hpp"

namespace davit::controllers::autoscale {

// Of the prefill pools, or else the other pools, that serve the model of any of these; empty if there is none.
std::optional<scaling::Demand> total_demand(const GatewayReports& reports, std::span<Workload* const> workloads,
                                            bool is_prefill);

struct RoundInputs {
  TimePoint now;
  // Once a second. Other rounds only answer a held request or a hurried call that has ended, and take no sample.
  bool is_tick = false;
  GatewayReports reports;
  MetricClient& metric_client;

  // All that the gateways report of the pools that hold any of these, which have one role; empty if there is none.
  [[nodiscard]] std::optional<scaling::Demand> demand_for(std::span<Workload* const> workloads) const {
    return total_demand(reports, workloads, workloads.front()->is_prefill());
  }
  // The same for the pools of their model's other role.
  [[nodiscard]] std::optional<scaling::Demand> other_role_demand(std::span<Workload* const> workloads) const {
    return total_demand(reports, workloads, !workloads.front()->is_prefill());
  }
  // Empty unless a gateway is silent.
  [[nodiscard]] std::string reports_error() const;
};

// The subjects of the API calls for every model that has requests waiting in a gateway. It needs no targets.
std::set<std::string> subjects_to_hurry(std::span<const Workload> workloads, const GatewayReports& reports);

// The loads of a workload's serving pods. It sets `metrics_error` if one that matters cannot be read.
std::vector<scaling::EngineLoad> read_engines(Workload& workload, const RoundInputs& round, bool are_required);

}  // namespace davit::controllers::autoscale
