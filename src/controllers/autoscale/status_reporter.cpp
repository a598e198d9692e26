#include "controllers/autoscale/status_reporter.hpp"

#include "base/log.hpp"
#include "controllers/autoscale/status.hpp"

namespace davit::controllers::autoscale {

void StatusReporter::report(const WorkloadLister::Snapshot& snapshot, const ScaleHistories& histories,
                            const std::set<ObjectKey>& fallen_asleep, metrics::TextEncoder gauges) {
  std::map<ObjectKey, std::optional<Condition>> conditions;
  for (const Workload& workload : snapshot.workloads) {
    const ScaleHistory& history = histories.at(workload.owner->uid);
    const bool is_duplicate = workload.unresolved && workload.unresolved->code == Code::already_exists;
    if (workload.endpoint && !is_duplicate) {
      conditions[workload.endpoint->metadata.key] = endpoint_condition(workload, history);
    }
    const bool is_unknown = workload.unresolved ? workload.unresolved->retryable() : !workload.replicas;
    if (!workload.variant || is_unknown) continue;
    const Result<> written = update_variant(workload, history);
    if (!written) log::debug("cannot update {}: {}", workload.owner->key.text(), written.error().text());
  }
  for (const api::ForeignScalerPtr& scaler : snapshot.foreign_scalers) {
    // One that scales the endpoint itself does so through spec.replicas.
    const auto endpoint = scaler->target.kind == "Deployment" ? lister_.by_deployment(scaler->target.key) : nullptr;
    if (endpoint) conditions.try_emplace(endpoint->metadata.key, foreign_scaler_condition(scaler->describe()));
  }
  for (const ObjectKey& endpoint : snapshot.awake.endpoints) conditions.try_emplace(endpoint);
  for (const ObjectKey& endpoint : std::exchange(posted_, {})) conditions.try_emplace(endpoint);
  for (const auto& [endpoint, condition] : conditions) {
    if (condition && !fallen_asleep.contains(endpoint)) posted_.insert(endpoint);
  }
  autoscaler_reports_.publish(conditions, std::move(gauges));
}

Result<> StatusReporter::update_variant(const Workload& workload, const ScaleHistory& history) const {
  const api::VariantAutoscaling& variant = *workload.variant;
  const kube::Resource resource = lister_.resource_of(variant);
  if (Json status = render_variant_status(workload, history, WallClock::now()); status != variant.stored.status()) {
    TRY(client_.replace(resource, variant.stored.with_status(std::move(status)), "status"));
  }
  if (workload.target == nullptr || workload.endpoint) return {};
  // Gateways tell by these which InferencePool the variant would bring pods to.
  const std::string labels = to_text(workload.target->pod_template().pod_labels);
  if (labels == variant.metadata.annotation(api::pod_labels_annotation)) return {};
  TRY(client_.merge_patch(resource, variant.metadata.key,
                          {{"metadata", {{"annotations", {{api::pod_labels_annotation, labels}}}}}}));
  return {};
}

}  // namespace davit::controllers::autoscale
