#include "console/rows.hpp"

#include "api/cache_messages.hpp"
#include "api/endpoint.hpp"
#include "api/pod.hpp"

namespace davit::console {
namespace {

Json endpoint_row(const Json& endpoint) {
  Strings problems;
  const api::Conditions conditions = api::Conditions::read(endpoint);
  for (const api::StatusCondition& condition : conditions.items) {
    if (condition.status == false && !condition.type.starts_with("Deployment") && condition.type != "Ready") {
      problems.push_back(condition.message);
    }
  }
  return {{"model", text_at(endpoint, "spec.modelName")},
          {"state", text_at(endpoint, "status.state")},
          {"message", text_at(endpoint, "status.deploymentStatus.message")},
          {"ready", integer_at(endpoint, "status.deploymentStatus.status.readyReplicas")},
          {"replicas", integer_at(endpoint, "status.replicas")},
          {"troubles", problems}};
}

Json replica_row(const Json& object) {
  const api::Pod pod = api::Pod::read(object);
  return {{"endpoint", pod.metadata.label(api::endpoint_label)},
          {"state", api::is_serving(pod) ? "Ready" : api::status_word(pod)},
          {"message", api::why_not_ready(pod).value_or(api::NotReadyReason()).message},
          {"node", pod.spec.node_name.empty() ? pod.status.pod_ip : pod.spec.node_name},
          {"restarts", api::restarts_of(pod)}};
}

Json cache_row(const Json& cache) {
  // A URL's password or query may be a credential.
  const std::string& uri = text_at(cache, "spec.sourceModelUri");
  return {{"source", uri.starts_with("http") ? "a web server" : uri},
          {"nodes", string_map_at(cache, "status.nodeStatus")}};
}

Json node_row(const Json& local_model_node) {
  Json models = Json::object();
  for (const auto& [name, model] : api::NodeReport::read(local_model_node).models) {
    models[name] = {{"done", model.done}, {"total", model.total}, {"message", model.message}};
  }
  return {{"models", models}};
}

Json variant_row(const Json& variant) {
  return {{"model", text_at(variant, "spec.modelID")},
          {"accelerator", text_at(variant, "status.desiredOptimizedAlloc.accelerator")},
          {"cost", as_quantity(at(variant, "spec.variantCost")).value_or(0)},
          {"replicas", integer_at(variant, "status.desiredOptimizedAlloc.numReplicas")},
          {"message", text_at(condition_of(variant, "OptimizationReady"), "message")}};
}

Json instance_row(const Json& instance) {
  return {{"type", text_at(instance, "spec.type")},
          {"state", text_at(instance, "status.phase")},
          {"message", text_at(instance, "status.phaseMessage")},
          {"node", text_at(instance, "status.nodeName")},
          {"hasSsh", at(instance, "spec").contains("sshPublicKey")}};
}

Json event_row(const Json& event) {
  return {{"kind", text_at(event, "involvedObject.kind")},
          {"subject", text_at(event, "involvedObject.name")},
          {"type", text_at(event, "type")},
          {"reason", text_at(event, "reason")},
          {"message", text_at(event, "message")},
          {"time", text_at(event, "lastTimestamp")}};
}

// Found by its group, so that a missing CRD makes an empty list.
kube::Resource if_defined(const kube::Resource& resource) {
  return {std::string(cut(resource.api_version, '/').first), resource.kind};
}

}  // namespace

const std::map<std::string_view, RowList>& row_lists() {
  static const std::map<std::string_view, RowList> all{
      {"endpoints", {{if_defined(kube::endpoints)}, {}, endpoint_row}},
      {"replicas", {{kube::pods}, {.labels = std::string(api::endpoint_children_selector)}, replica_row}},
      {"caches",
       {{if_defined(kube::model_cache_kinds.front()), if_defined(kube::model_cache_kinds.back())}, {}, cache_row}},
      {"nodes", {{if_defined(kube::local_model_nodes)}, {}, node_row}},
      {"variants", {{kube::variants}, {}, variant_row}},
      {"instances", {{if_defined(kube::instances)}, {}, instance_row}},
      {"events", {{kube::events}, {.fields = "reportingComponent=davit"}, event_row}}};
  return all;
}

}  // namespace davit::console
