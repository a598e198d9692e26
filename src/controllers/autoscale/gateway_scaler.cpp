#include "controllers/autoscale/gateway_scaler.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace davit::controllers::autoscale {

void GatewayScaler::scale(const std::vector<ScaledEndpointPtr>& endpoints,
                          const std::vector<api::ForeignScalerPtr>& foreign_scalers, const RoundInputs& round) {
  if (options_.gateways.empty() || (endpoints.empty() && !is_scaling_)) return;
  const api::ScaleTargetRef reference{.kind = "Deployment", .key = {options_.own_ns, options_.gateways}};
  const Result<ScaleTarget*> target = targets_.resolve(reference, round.now);
  if (has_ended(write_)) finish_write(round.now);
  const auto has_same_target = [&](const api::ForeignScalerPtr& other) {
    return other->target.identity() == reference.identity();
  };
  if (!target || std::ranges::any_of(foreign_scalers, has_same_target)) return;

  std::vector<Workload> proposals{Workload{.replicas = options_.least_gateways}};
  for (const ScaledEndpointPtr& endpoint : endpoints) proposals.push_back(propose(endpoint, **target, round));
  record_warnings(proposals);
  const bool has_size = resize(**target, *std::ranges::max_element(proposals, {}, &Workload::replicas), round.now);
  is_scaling_ = !endpoints.empty() || !has_size;
}

Workload GatewayScaler::propose(const ScaledEndpointPtr& endpoint, ScaleTarget& target, const RoundInputs& round) {
  Workload workload{.owner = {endpoint, &endpoint->metadata},
                    .scaling = endpoint->gateways.value_or(api::AutoScaling()),
                    .target = &target};
  workload.scaling.min_replicas = std::max(workload.scaling.min_replicas, 1);
  drop_unusable_triggers(workload, options_.grants, by_endpoint_name_);
  if (!workload.scaling.triggers.empty()) sizers_.get(endpoint->metadata.uid).size(workload, round, by_endpoint_name_);
  workload.replicas = workload.replicas.value_or(workload.scaling.min_replicas);
  if (!workload.metrics_error.empty()) workload.warnings.push_back(workload.metrics_error);
  return workload;
}

void GatewayScaler::record_warnings(const std::vector<Workload>& proposals) {
  const auto recorded = std::exchange(warnings_, {});
  for (const Workload& proposal : proposals) {
    for (const std::string& warning : proposal.warnings) {
      if (recorded.contains(*warnings_.emplace(proposal.owner->uid, warning).first)) continue;
      calls_.record_event(proposal.owner, kube::Severity::warning, "CannotScaleGateways", warning);
    }
  }
}

void GatewayScaler::finish_write(TimePoint now) {
  if (const Result<> resized = std::exchange(write_, {}).get(); !resized) {
    log::warning("cannot size the gateways: {}", resized.error().text());
    retry_at_ = now + ScaleTarget::retry_interval;
    return;
  }
  log::info("{}", change_);
  if (asker_) calls_.record_event(asker_, kube::Severity::normal, "ScaledGateways", change_);
}

bool GatewayScaler::resize(ScaleTarget& target, const Workload& highest, TimePoint now) {
  if (target.is_resizing() || now < retry_at_) return false;
  const int before = target.desired();
  const int replicas =
      std::min(highest.replicas.value_or(0), std::max(options_.most_gateways, options_.least_gateways));
  if (replicas == before) return true;
  write_ = target.resize(replicas);
  change_ = fmt::format("gateways from {} to {}: {}", before, replicas,
                        highest.explanation.empty() ? "that is the minimum" : highest.explanation);
  asker_ = highest.owner;
  return false;
}

}  // namespace davit::controllers::autoscale
