#include "controllers/autoscale/status_reporter.hpp"

#include "base/log.hpp"
#include "controllers/autoscale/status.hpp"

namespace davit::controllers::autoscale {
namespace {

// Each is empty if the variant has it already.
struct VariantUpdate {
  std::optional<Json> status;
  std::optional<std::string> pod_labels;
};

VariantUpdate update_for(const Workload& workload, const ScaleHistory& history) {
  const api::VariantAutoscaling& variant = *workload.variant;
  VariantUpdate update;
  if (Json status = render_variant_status(workload, history, WallClock::now()); status != variant.stored.status()) {
    update.status.emplace(std::move(status));
  }
  if (workload.target == nullptr || workload.endpoint) return update;
  // Gateways tell by these which InferencePool the variant would bring pods to.
  std::string labels = to_text(workload.target->pod_template().pod_labels);
  if (labels != variant.metadata.annotation(api::pod_labels_annotation)) update.pod_labels = std::move(labels);
  return update;
}

Result<> write_update(const kube::Resource& resource, const api::VariantAutoscalingPtr& variant,
                      const VariantUpdate& update, const kube::Client& client) {
  if (update.status) TRY(client.replace(resource, variant->stored.with_status(*update.status), "status"));
  if (!update.pod_labels) return {};
  TRY(client.merge_patch(resource, variant->metadata.key,
                         {{"metadata", {{"annotations", {{api::pod_labels_annotation, *update.pod_labels}}}}}}));
  return {};
}

}  // namespace

void StatusReporter::report(const WorkloadLister::Snapshot& snapshot, const ScaleHistories& histories,
                            const std::set<ObjectKey>& fallen_asleep, metrics::TextEncoder gauges) {
  for (const Workload& workload : snapshot.workloads) {
    if (workload.variant) update_variant(workload, histories.at(workload.id()), writes_.get(workload.id()));
  }
  writes_.sweep();
  std::map<ObjectKey, std::optional<Condition>> conditions = endpoint_conditions(snapshot, histories);
  for (const ObjectKey& endpoint : snapshot.awake.endpoints) conditions.try_emplace(endpoint);
  for (const ObjectKey& endpoint : std::exchange(posted_, {})) conditions.try_emplace(endpoint);
  for (const auto& [endpoint, condition] : conditions) {
    if (condition && !fallen_asleep.contains(endpoint)) posted_.insert(endpoint);
  }
  autoscaler_reports_.publish(conditions, std::move(gauges));
}

std::map<ObjectKey, std::optional<Condition>> StatusReporter::endpoint_conditions(
    const WorkloadLister::Snapshot& snapshot, const ScaleHistories& histories) const {
  std::map<ObjectKey, std::optional<Condition>> conditions;
  std::map<ObjectKey, std::map<api::Role, Condition>> roles;
  for (const Workload& workload : snapshot.workloads) {
    const bool is_duplicate = workload.unresolved && workload.unresolved->code == Code::already_exists;
    if (!workload.endpoint || is_duplicate) continue;
    const ScaledEndpoint& endpoint = *workload.endpoint;
    roles[endpoint.metadata.key][workload.role] = role_condition(workload, histories.at(workload.id()));
    // Its readings take a moment after each wake and each change of leader, and that is no news.
    if (workload.is_unknown() && workload.foreign_scaler.empty() && endpoint.stated_condition) {
      conditions[endpoint.metadata.key] = endpoint.stated_condition;
    }
  }
  for (const api::ForeignScalerPtr& scaler : snapshot.foreign_scalers) {
    // One that scales the endpoint itself does so through spec.replicas.
    const auto endpoint = scaler->target.kind == "Deployment" ? lister_.by_deployment(scaler->target.key) : nullptr;
    if (!endpoint) continue;
    roles[endpoint->metadata.key].try_emplace(endpoint->role_at(scaler->target.key).role,
                                              foreign_scaler_condition(scaler->describe()));
  }
  for (const auto& [endpoint, parts] : roles) conditions.try_emplace(endpoint, endpoint_condition(parts));
  return conditions;
}

void StatusReporter::update_variant(const Workload& workload, const ScaleHistory& history,
                                    std::future<Result<>>& write) {
  if (const std::optional<Result<>> written = take_result(write); written && !*written) {
    log::debug("cannot update {}: {}", workload.owner->key.text(), written->error().text());
  }
  // A count that is on its way would be reported as not applied, and at once again as applied.
  if (write.valid() || workload.is_unknown() || history.write.valid()) return;
  const VariantUpdate update = update_for(workload, history);
  if (!update.status && !update.pod_labels) return;
  write = calls_.start(workload.owner->key.ns,
                       std::bind_front(write_update, lister_.resource_of(*workload.variant), workload.variant, update));
}

}  // namespace davit::controllers::autoscale
