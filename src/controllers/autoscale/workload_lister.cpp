#include "controllers/autoscale/workload_lister.hpp"

#include <algorithm>

#include "api/endpoint.hpp"

namespace davit::controllers::autoscale {
namespace {

constexpr const char* gateways_term = "gateways";

std::string name_term(const ObjectKey& endpoint_name) { return "name " + endpoint_name.text(); }
std::string deployment_term(const ObjectKey& deployment) { return "deployment " + deployment.text(); }
std::string model_term(const ObjectKey& model) { return "model " + model.text(); }

Strings index_endpoint(const ScaledEndpoint& endpoint) {
  Strings terms{name_term({endpoint.metadata.key.ns, endpoint.endpoint_name})};
  for (const api::RoleScaling& role : endpoint.roles) terms.push_back(deployment_term(role.deployment));
  if (std::ranges::any_of(endpoint.roles, [](const api::RoleScaling& role) { return role.replicas.has_value(); })) {
    terms.push_back(model_term(endpoint.model_key()));
  }
  if (endpoint.gateways) terms.emplace_back(gateways_term);
  return terms;
}

void apply_settings(const Result<api::ScalingSettings>& settings, Workload& workload) {
  workload.settings = settings.value_or(api::ScalingSettings());
  if (!settings) workload.warnings.push_back(settings.error().text());
}

void add_workloads(const ScaledEndpointPtr& endpoint, std::vector<Workload>& workloads) {
  for (const api::RoleScaling& role : endpoint->roles) {
    if (!role.replicas) continue;
    workloads.push_back({.owner = {endpoint, &endpoint->metadata},
                         .reference = {.kind = "Deployment", .key = role.deployment},
                         .model = endpoint->model,
                         .role = role.role,
                         .scaling = *role.replicas,
                         .endpoint = endpoint});
    apply_settings(endpoint->settings, workloads.back());
  }
}

// Of several for one target, the first variant has it. A later one is kept, so that its status can say so.
std::vector<Workload> assign_targets(std::vector<Workload> candidates,
                                     const std::vector<api::ForeignScalerPtr>& scalers) {
  StringMap foreign;
  for (const api::ForeignScalerPtr& scaler : scalers) foreign.emplace(scaler->target.identity(), scaler->describe());
  StringMap owners;
  std::vector<Workload> workloads;
  for (Workload& workload : candidates) {
    const std::string target = workload.reference.identity();
    workload.foreign_scaler = value_of(foreign, target);
    const auto owner = owners.find(target);
    const bool is_first = owner == owners.end();
    if (is_first && workload.variant) owners.emplace(target, workload.owner->key.name);
    if (!is_first) {
      workload.unresolved =
          Error{Code::already_exists, fmt::format("the VariantAutoscaling {} has the same target", owner->second)};
    }
    if (!workload.owner->is_deleting() && (is_first || workload.variant)) workloads.push_back(std::move(workload));
  }
  return workloads;
}

}  // namespace

WorkloadLister::WorkloadLister(const kube::Client& client, const Options& options)
    : endpoints_(client, kube::only_if(options.sizes_endpoints, {kube::endpoint_configs}),
                 {.query = {.ns = options.ns},
                  .on_change =
                      [this](const ScaledEndpoint& endpoint) {
                        awake_.note_change(endpoint.metadata.key, endpoint.model_key());
                      },
                  .index = index_endpoint}),
      variants_(client, kube::only_if(options.sizes_variants, {kube::variants}), {.query = {.ns = options.ns}}),
      foreign_scalers_(client, kube::foreign_autoscalers, {.query = {.ns = options.ns}}),
      own_scalers_(client,
                   kube::only_if(!options.gateways.empty() && !options.ns.empty() && options.ns != options.own_ns,
                                 kube::foreign_autoscalers),
                   {.query = {.ns = options.own_ns}}) {}

void WorkloadLister::wait_until_synced(const std::stop_token& stop) const {
  for (const auto& informers :
       {endpoints_.informers(), variants_.informers(), foreign_scalers_.informers(), own_scalers_.informers()}) {
    for (const kube::Informer* informer : informers) informer->wait_until_synced(stop);
  }
}

WorkloadLister::Snapshot WorkloadLister::list(const GatewayReports& reports) {
  Snapshot snapshot{.foreign_scalers = foreign_scalers_.all()};
  std::ranges::move(own_scalers_.all(), std::back_inserter(snapshot.foreign_scalers));
  for (const scaling::Demand& pool : reports.pools) {
    if (pool.is_active() && !pool.endpoints.empty()) {
      wake_endpoint(api::deployment_of({pool.ns, pool.endpoints.front().name}));
    }
  }
  for (const api::ForeignScalerPtr& scaler : snapshot.foreign_scalers) wake_endpoint(scaler->target.key);

  std::vector<Workload> candidates;
  for (const api::VariantAutoscalingPtr& variant : variants_.all()) {
    wake_endpoint(variant->spec.target.key);
    awake_.wake(variant->model_key());
    candidates.push_back(workload_of(variant));
  }
  snapshot.awake = awake_.take();
  for (const ObjectKey& model : snapshot.awake.models) {
    for (const auto& each : endpoints_.find(model_term(model))) add_workloads(each, candidates);
  }
  snapshot.workloads = assign_targets(std::move(candidates), snapshot.foreign_scalers);
  return snapshot;
}

std::set<ObjectKey> WorkloadLister::put_idle_to_sleep(const std::set<ObjectKey>& models,
                                                      const std::set<ObjectKey>& busy) {
  std::set<ObjectKey> asleep;
  for (const ObjectKey& model : models) {
    if (!awake_.note_second(model, !busy.contains(model))) continue;
    for (const auto& each : endpoints_.find(model_term(model))) asleep.insert(each->metadata.key);
  }
  return asleep;
}

ScaledEndpointPtr WorkloadLister::by_deployment(const ObjectKey& key) const {
  const std::vector<ScaledEndpointPtr> found = endpoints_.find(deployment_term(key));
  return found.empty() ? nullptr : found.front();
}

ScaledEndpointPtr WorkloadLister::by_endpoint_name(const ObjectKey& name) const {
  const std::vector<ScaledEndpointPtr> found = endpoints_.find(name_term(name));
  return found.empty() ? nullptr : found.front();
}

std::vector<ScaledEndpointPtr> WorkloadLister::endpoints_scaling_gateways() const {
  return endpoints_.find(gateways_term);
}

void WorkloadLister::wake_endpoint(const ObjectKey& deployment) {
  // Two may lay claim to one name, if it ends in "-prefill".
  for (const ScaledEndpointPtr& found : endpoints_.find(deployment_term(deployment))) awake_.wake(found->model_key());
}

Workload WorkloadLister::workload_of(const api::VariantAutoscalingPtr& variant) const {
  const api::ScaleTargetRef& target = variant->spec.target;
  const bool is_deployment =
      target.identity() == api::ScaleTargetRef{.kind = "Deployment", .key = target.key}.identity();
  Workload workload{.owner = {variant, &variant->metadata},
                    .variant = variant,
                    .reference = target,
                    .model = variant->spec.model,
                    .scaling = variant->spec.scaling,
                    .cost = variant->spec.cost,
                    .endpoint = is_deployment ? by_deployment(target.key) : nullptr};
  if (workload.endpoint) workload.role = workload.endpoint->role_at(target.key).role;
  apply_settings(variant->settings, workload);
  return workload;
}

}  // namespace davit::controllers::autoscale
