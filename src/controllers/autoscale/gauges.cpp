#include "controllers/autoscale/gauges.hpp"

#include <set>

namespace davit::controllers::autoscale {
namespace {

metrics::Labels variant_labels(const Workload& variant, const metrics::Labels& more) {
  metrics::Labels labels{{"variant_name", variant.owner->key.name}, {"namespace", variant.owner->key.ns}};
  labels.insert(labels.end(), more.begin(), more.end());
  if (variant.role != api::Role::both) labels.emplace_back("role", api::name_of_role(variant.role));
  return labels;
}

metrics::Labels role_labels(const Workload& role) {
  const ObjectKey& endpoint = role.endpoint->metadata.key;
  return {{"namespace", endpoint.ns}, {"endpoint", endpoint.name}, {"role", std::string(api::name_of_role(role.role))}};
}

void write_roles(const std::vector<Workload>& workloads, metrics::TextEncoder& page) {
  std::vector<const Workload*> roles;
  for (const Workload& workload : workloads) {
    if (workload.endpoint && workload.role != api::Role::both && workload.replicas) roles.push_back(&workload);
  }
  page.gauge("davit_role_desired_replicas", "The replicas that an autoscaled role of an endpoint should have.");
  for (const Workload* role : roles) page.sample(role_labels(*role), role->replicas.value_or(0));
  page.gauge("davit_role_needed_replicas", "Those that its present load cannot do without, within its bounds.");
  for (const Workload* role : roles) {
    if (role->metrics_error.empty()) page.sample(role_labels(*role), role->needed);
  }
}

}  // namespace

metrics::TextEncoder write_gauges(const std::vector<Workload>& workloads, const ScaleHistories& histories,
                                  const metrics::LatencyHistogram& rounds) {
  std::vector<const Workload*> variants;
  std::set<ObjectKey> models;
  for (const Workload& workload : workloads) {
    if (!workload.variant || !workload.replicas) continue;
    variants.push_back(&workload);
    models.insert(workload.model_key());
  }
  metrics::TextEncoder page;
  const auto each = [&](std::string_view name, std::string_view help, double (*value)(double desired, double current)) {
    page.gauge(name, help);
    for (const Workload* variant : variants) {
      page.sample(variant_labels(*variant, {{"accelerator_type", variant->accelerator()}}),
                  value(*variant->replicas, variant->target->desired()));
    }
  };
  each("wva_desired_replicas", "The replicas that a variant should have.",
       [](double desired, double /*current*/) { return desired; });
  each("wva_current_replicas", "The replicas that its target has been asked for.",
       [](double /*desired*/, double current) { return current; });
  each("wva_desired_ratio", "The first over the second, or over 1 if that is 0.",
       [](double desired, double current) { return desired / std::max(current, 1.0); });
  page.counter("wva_replica_scaling_total", "Changes in the replicas that a variant should have.");
  for (const Workload* variant : variants) {
    for (const auto& [kind, count] : histories.at(variant->id()).changes) {
      page.sample(variant_labels(*variant, {{"direction", kind.first}, {"reason", kind.second}}), count);
    }
  }
  page.gauge("wva_models_processed", "Models that have variants.").sample({}, static_cast<double>(models.size()));
  page.histogram("wva_optimization_duration_seconds", "The time for sizing everything once.")
      .sample({{"status", "success"}}, rounds);
  write_roles(workloads, page);
  return page;
}

}  // namespace davit::controllers::autoscale
