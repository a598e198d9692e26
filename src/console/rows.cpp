#include "console/rows.hpp"

#include "api/autoscalers.hpp"
#include "api/cache_messages.hpp"
#include "api/instance.hpp"
#include "api/model_cache.hpp"
#include "api/pod.hpp"
#include "api/served_endpoint.hpp"

namespace davit::console {
namespace {

Json endpoint_row(const Json& object) {
  const api::ServedEndpoint served = api::ServedEndpoint::read(object);
  const api::ServedEndpoint::Description& description = served.description;
  Strings problems;
  for (const api::StatusCondition& condition : description.conditions.items) {
    const bool is_state =
        condition.type.starts_with("Deployment") || condition.type == "Ready" || condition.type == api::roles_condition;
    if (condition.status == false && !is_state) problems.push_back(condition.message);
  }
  return {{"model", served.endpoint.model},
          {"state", description.state},
          {"message", description.message},
          {"ready", description.ready_replicas},
          {"replicas", description.desired_replicas},
          {"troubles", problems},
          {"roles", description.conditions.get(api::roles_condition).message}};
}

Json replica_row(const Json& object) {
  const api::Pod pod = api::Pod::read(object);
  return {{"endpoint", api::endpoint_name_of(pod.metadata)},
          {"role", pod.metadata.label(api::role_label)},
          {"state", api::is_serving(pod) ? "Ready" : api::status_word(pod)},
          {"message", api::why_not_ready(pod).value_or(api::NotReadyReason()).message},
          {"node", pod.spec.node_name.empty() ? pod.status.pod_ip : pod.spec.node_name},
          {"restarts", api::restarts_of(pod)}};
}

Json cache_row(const Json& object) {
  const api::LocalModelCache cache = api::LocalModelCache::read(object);
  StringMap nodes;
  for (const auto& [node, state] : cache.status.copy_states) nodes[node] = "Node" + state;
  // A URL's password or query may be a credential.
  const std::string& uri = cache.spec.uri;
  return {{"source", uri.starts_with("http") ? "a web server" : uri}, {"nodes", nodes}};
}

Json node_row(const Json& local_model_node) {
  Json models = Json::object();
  for (const auto& [name, model] : api::NodeReport::read(local_model_node).models) {
    models[name] = {{"done", model.done}, {"total", model.total}, {"message", model.message}};
  }
  return {{"models", models}};
}

Json variant_row(const Json& object) {
  const api::VariantAutoscaling variant = api::VariantAutoscaling::read(object);
  return {{"model", variant.spec.model},
          {"accelerator", variant.status.accelerator},
          {"cost", variant.spec.stated_cost},
          {"replicas", std::max<std::int64_t>(variant.status.desired_replicas, 0)},
          {"message", variant.status.conditions.get("OptimizationReady").message}};
}

Json instance_row(const Json& object) {
  const api::Instance instance = api::Instance::read(object);
  return {{"type", instance.spec.type},
          {"state", instance.status.phase},
          {"message", instance.status.phase_message},
          {"node", instance.status.node_name},
          {"hasSsh", !instance.spec.ssh_public_key.empty()}};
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
      {"endpoints", {{if_defined(kube::endpoint_configs)}, {}, endpoint_row}},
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
