#include "controllers/group/render.hpp"

#include "controllers/children.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/group/group.hpp"
#include "controllers/group/pod_setup.hpp"
#include "engines/ranks.hpp"

namespace davit::controllers::group {
namespace {

std::string group_name(const Json& leader) { return api::dns_label_for(name_of(leader), "-group"); }

Json group_selector(const Json& leader) { return {{"matchLabels", {{api::group_label, uid_of(leader)}}}}; }

std::uint16_t leader_port(const Json& leader) {
  return parse_number<std::uint16_t>(annotation_of(leader, leader_port_annotation)).value_or(0);
}

Json owned_by(const Json& leader, const kube::Resource& resource, const std::string& name, const Json& content) {
  return child_of(api::ObjectMeta::read(leader), resource, {namespace_of(leader), name}, content);
}

void remove_item(Json& object, const std::string& list, std::string_view key, std::string_view value) {
  Json::array_t items = list_at(object, list);
  std::erase_if(items, [&](const Json& item) { return text_at(item, key) == value; });
  set_unless_empty(object, list, std::move(items));
}

// Without the label by which Davit, the endpoint's Service and its Deployment find replicas, nothing takes it for one.
Json worker_metadata(const Json& leader, std::int64_t rank) {
  StringMap labels = string_map_at(leader, "metadata.labels");
  labels.erase(std::string(api::service_label));
  labels.erase("pod-template-hash");
  labels[std::string(api::group_rank_label)] = std::to_string(rank);
  StringMap annotations = string_map_at(leader, "metadata.annotations");
  std::erase_if(annotations, [](const auto& entry) { return entry.first.starts_with("prometheus.io/"); });
  return {{"labels", labels}, {"annotations", annotations}};
}

// A worker that is evicted must go on until its leader has drained, which it can tell only by its connections. Where
// the port is not known, any connection to another host counts.
Json wait_for_leader_hook(const Strings& command_line, std::uint16_t port) {
  const std::string is_connected =
      engines::stays_at_rendezvous(command_line)
          ? fmt::format("grep -qs ':{:04X} 01 ' /proc/net/tcp /proc/net/tcp6", port)
          : R"(grep -hs ' 01 ' /proc/net/tcp /proc/net/tcp6 | grep -qv ' \([0-9A-F]\{8,\}\):[0-9A-F]* \1:')";
  return {{"exec", {{"command", {"sh", "-c", fmt::format("while {}; do sleep 1; done", is_connected)}}}}};
}

// It answers no probe, and its leader is ready only once it has joined.
void make_engine_a_worker(Json& engine, std::uint16_t port) {
  const Strings command_line = endpoint::command_line_of(engine);
  set_unless_empty(engine, "args", engines::worker_arguments(command_line, strings_at(engine, "args")));
  for (const char* field : {"ports", "startupProbe", "readinessProbe", "livenessProbe"}) engine.erase(field);
  if (!at(engine, "lifecycle.preStop").is_null()) {
    engine["lifecycle"]["preStop"] = wait_for_leader_hook(command_line, port);
  }
}

void point_at_leader(Json& container, const std::string& leader_host) {
  if (!container.contains("env")) return;
  for (Json& variable : container["env"]) {
    if (text_at(variable, "name") != leader_address_variable || !variable.contains("valueFrom")) continue;
    variable = {{"name", leader_address_variable}, {"value", leader_host}};
  }
}

// The scheduler also keeps the leader away from workers that it has placed first.
void place_beside_group(const Json& leader, Json& spec) {
  const auto term = [&](std::string_view topology) {
    return Json{{"labelSelector", group_selector(leader)}, {"topologyKey", topology}};
  };
  place_at(spec, "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution")
      .push_back(term("kubernetes.io/hostname"));
  place_at(spec, "affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution")
      .push_back({{"weight", 100}, {"podAffinityTerm", term(endpoint::zone_label)}});
}

}  // namespace

Json render_released(Json leader, std::uint16_t port, std::int64_t earlier_failures) {
  const std::string uid = uid_of(leader);
  leader["metadata"]["labels"][api::group_label] = uid;
  Json& annotations = leader["metadata"]["annotations"];
  annotations.emplace(leader_port_annotation, std::to_string(port));
  annotations[failures_annotation] = std::to_string(earlier_failures);
  remove_item(leader["spec"], "schedulingGates", "name", api::group_gate);
  return leader;
}

Json render_leader_service(const Json& leader) {
  const Json selector{{api::group_label, uid_of(leader)}, {api::group_rank_label, "0"}};
  return owned_by(leader, kube::services, group_name(leader),
                  {{"spec", {{"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", selector}}}});
}

std::string leader_host_name(const Json& leader) {
  return fmt::format("{}.{}.svc", group_name(leader), namespace_of(leader));
}

Json render_group_policy(const Json& leader) {
  const auto from = [](const Json& selector) { return Json{{"from", Json::array({{{"podSelector", selector}}})}}; };
  Json rules = Json::array({from(group_selector(leader))});
  // Each rank exchanges its own part of the KV cache with a rank of the other role.
  if (const api::Role role = api::role_of(api::ObjectMeta::read(leader)); role != api::Role::both) {
    const api::Role other = role == api::Role::prefill ? api::Role::decode : api::Role::prefill;
    rules.push_back(from({{"matchLabels",
                           {{api::endpoint_label, label_of(leader, api::endpoint_label)},
                            {api::role_label, api::name_of_role(other)}}}}));
    rules.back()["ports"] = ports_beside_rendezvous(leader_port(leader));
  }
  return owned_by(
      leader, kube::network_policies, group_name(leader),
      {{"spec", {{"podSelector", group_selector(leader)}, {"policyTypes", {"Ingress"}}, {"ingress", rules}}}});
}

Json render_worker(const Json& leader, std::int64_t rank, const std::string& leader_host) {
  Json spec = at(leader, "spec");
  // Whoever sets a gate's condition, such as a load balancer, knows only the leader.
  spec.erase("readinessGates");
  spec.erase("ephemeralContainers");
  make_engine_a_worker(spec["containers"][0], leader_port(leader));
  for (const char* list : {"initContainers", "containers"}) {
    if (!spec.contains(list)) continue;
    for (Json& container : spec[list]) point_at_leader(container, leader_host);
  }
  place_beside_group(leader, spec);
  return owned_by(leader, kube::pods, api::object_name_for(name_of(leader), fmt::format("-{}", rank)),
                  {{"metadata", worker_metadata(leader, rank)}, {"spec", spec}});
}

}  // namespace davit::controllers::group
