#include "controllers/autoscale/workload.hpp"

#include <algorithm>

namespace davit::controllers::autoscale {
namespace {

Workload workload_of(const kube::Object& object, api::ScaleTargetRef reference) {
  Workload workload{.object = object, .reference = std::move(reference)};
  const Result<api::ScalingSettings> settings = api::read_scaling_settings(*object);
  if (settings) workload.settings = *settings;
  if (!settings) workload.warnings.push_back(settings.error().text());
  return workload;
}

Workload read_variant(const kube::Object& object, const ScalingSpecs& specs) {
  Workload workload = workload_of(object, api::read_scale_target(*object));
  const Json& spec = at(*object, "spec");
  workload.model = text_at(spec, "modelID");
  workload.scaling = api::read_auto_scaling({{"minReplicaCount", integer_at(spec, "minReplicas", 1)},
                                             {"maxReplicaCount", integer_at(spec, "maxReplicas", 2)}});
  workload.scaling.cooldown = workload.settings.idle_timeout;
  workload.scaling.initial_cooldown = 0s;
  workload.scaling.down_delay = workload.settings.down_delay;
  // A price of nothing would make any number of replicas as good as the fewest.
  workload.price = std::clamp(parse_number<double>(text_at(spec, "variantCost")).value_or(10), 1e-4, 1e12);
  const ObjectKey& key = workload.reference.key;
  if (workload.reference.identity() == api::ScaleTargetRef{.kind = "Deployment", .key = key}.identity()) {
    workload.endpoint = specs.find_endpoint(key);
  }
  return workload;
}

Workload read_endpoint(const kube::Object& object) {
  Workload workload = workload_of(object, {.kind = "Deployment", .key = key_of(*object)});
  workload.model = text_at(*object, "spec.modelName");
  workload.scaling = api::read_auto_scaling(at(*object, "spec.autoScalingSpec"));
  workload.endpoint = object;
  return workload;
}

bool holds(const scaling::Demand& demand, const Workload& workload) {
  if (demand.ns != workload.reference.key.ns) return false;
  if (workload.endpoint) {
    return std::ranges::count(demand.endpoints, name_of(*workload.endpoint), &scaling::EndpointDemand::name) > 0;
  }
  const auto is_there = [&](const kube::Object& pod) {
    return std::ranges::count(demand.replicas, name_of(*pod), &scaling::ReplicaDemand::name) > 0;
  };
  return std::ranges::count(demand.models, workload.model) > 0 ||
         std::ranges::any_of(workload.target->pod_summary().serving, is_there);
}

}  // namespace

std::vector<Workload> list_workloads(const ScalingSpecs& specs) {
  std::map<std::string, std::string> foreign_scalers;
  for (const kube::Object& foreign_scaler : specs.foreign_scalers) {
    foreign_scalers.emplace(api::read_scale_target(*foreign_scaler).identity(),
                            fmt::format("the {} {}", text_at(*foreign_scaler, "kind"), name_of(*foreign_scaler)));
  }
  std::vector<Workload> workloads;
  std::map<std::string, std::string> owners;
  const auto add = [&](Workload workload) {
    const std::string target = workload.reference.identity();
    if (const auto foreign_scaler = foreign_scalers.find(target); foreign_scaler != foreign_scalers.end())
      workload.foreign_scaler = foreign_scaler->second;
    const auto [owner, is_first] = owners.try_emplace(target, name_of(*workload.object));
    if (!is_first) {
      workload.unresolved =
          Error{Code::already_exists, fmt::format("the VariantAutoscaling {} has the same target", owner->second)};
    }
    if (!is_deleting(*workload.object) && (is_first || workload.is_variant())) workloads.push_back(std::move(workload));
  };
  for (const kube::Object& variant : specs.variants) add(read_variant(variant, specs));
  for (const kube::Object& endpoint : specs.endpoints) add(read_endpoint(endpoint));
  return workloads;
}

std::optional<scaling::Demand> RoundInputs::demand_for(std::span<Workload* const> workloads) const {
  std::optional<scaling::Demand> total;
  for (const scaling::Demand& demand : reports.pools) {
    if (std::ranges::none_of(workloads, [&](const Workload* workload) { return holds(demand, *workload); })) continue;
    total ? total->add(demand) : void(total = demand);
  }
  return total;
}

std::string RoundInputs::silence() const { return reports.silent == 0 ? "" : "a gateway is silent"; }

std::vector<scaling::EngineLoad> read_engines(Workload& workload, const RoundInputs& round, bool are_required) {
  std::vector<scaling::EngineLoad> loads;
  if (workload.endpoint && !flag_at(*workload.endpoint, "spec.metrics.enabled", true)) {
    if (are_required) workload.metrics_error = "no gateway reports its traffic, and its metrics are turned off";
    return loads;
  }
  for (const kube::Object& pod : workload.target->pod_summary().serving) {
    const auto latest = round.metric_client.read_engine(pod);
    if (latest.outcome && *latest.outcome) {
      loads.push_back(**latest.outcome);
      workload.deletion_costs[name_of(*pod)] = loads.back().running + loads.back().waiting;
    } else if (workload.metrics_error.empty() && (are_required || latest.has_ever_answered)) {
      workload.metrics_error =
          fmt::format("{}: {}", name_of(*pod),
                      latest.outcome ? latest.outcome->error().message : "its metrics have yet to be read");
    }
  }
  return loads;
}

}  // namespace davit::controllers::autoscale
