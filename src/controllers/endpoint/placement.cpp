#include "controllers/endpoint/placement.hpp"

#include "api/accelerators.hpp"
#include "base/digest.hpp"

namespace davit::controllers::endpoint {
namespace {

Json one_of(std::string_view label, const Strings& values) {
  return {{"key", label}, {"operator", "In"}, {"values", values}};
}

Json term_for(const std::string& type, const Options& options) {
  Json requirements;
  if (const auto mapped = options.instance_types.find(type); mapped != options.instance_types.end()) {
    for (const auto& [label, value] : mapped->second) requirements.push_back(one_of(label, {value}));
    // A term without requirements matches no node, where a type mapped to no labels should match all.
    if (requirements.empty()) requirements.push_back({{"key", "kubernetes.io/hostname"}, {"operator", "Exists"}});
  } else {
    // HyperPod's nodes keep the prefix, and plain EKS nodes lack it.
    requirements.push_back(
        one_of(instance_type_label, type.starts_with("ml.") ? Strings{type, type.substr(3)} : Strings{type}));
  }
  return {{"matchExpressions", requirements}};
}

Json affinity_for_types(const Inputs& inputs) {
  const Strings& types = inputs.endpoint.instance_types;
  Json affinity;
  for (size_t i = 0; i < types.size(); ++i) {
    const Json term = term_for(types[i], inputs.options);
    affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].push_back(term);
    if (i + 1 == types.size()) break;
    const size_t weight = std::max<size_t>(100 * (types.size() - 1 - i) / (types.size() - 1), 1);
    affinity["preferredDuringSchedulingIgnoredDuringExecution"].push_back({{"weight", weight}, {"preference", term}});
  }
  return affinity;
}

// Terms are alternatives, so a node must meet one of `terms` and one of `further`.
Json::array_t narrowed(const Json::array_t& terms, const Json::array_t& further) {
  if (terms.empty()) return further;
  Json::array_t both;
  for (const Json& term : terms) {
    for (const Json& other : further) {
      Json& joined = both.emplace_back(term);
      for (const Json& requirement : list_at(other, "matchExpressions")) {
        joined["matchExpressions"].push_back(requirement);
      }
    }
  }
  return both;
}

Json term_of(const Json& requirement) { return {{"matchExpressions", Json::array({requirement})}}; }

// The role's nodeSelector goes here too, where caches look for the nodes that a pod can have.
void require_roles_nodes(const Inputs& inputs, Json& affinity) {
  constexpr std::string_view path = "requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
  const api::TopologySpec& topology = inputs.roles->topology;
  Json::array_t terms = list_at(affinity, path);
  for (const auto& [label, value] : labels_required_by(*inputs.roles, inputs.role)) {
    terms = narrowed(terms, {term_of(one_of(label, {value}))});
  }
  if (!topology.zone.empty()) {
    // A manifest from a cloud should still run on a cluster that has no zones.
    terms = narrowed(terms, {term_of(one_of(zone_label, {topology.zone})),
                             term_of({{"key", zone_label}, {"operator", "DoesNotExist"}})});
  }
  if (!terms.empty()) place_at(affinity, path) = terms;
}

// A node without the label meets no requirement on zones, hence the preference.
Json affinity_for_one_zone(const Inputs& inputs) {
  Json labels = inputs.selector();
  labels[zone_group_label] = zone_group_of(inputs);
  const Json term{{"topologyKey", zone_label}, {"labelSelector", {{"matchLabels", labels}}}};
  if (inputs.traits.labels_zones) return {{"requiredDuringSchedulingIgnoredDuringExecution", Json::array({term})}};
  return {
      {"preferredDuringSchedulingIgnoredDuringExecution", Json::array({{{"weight", 100}, {"podAffinityTerm", term}}})}};
}

Json tolerations(const Inputs& inputs) {
  std::set<std::string> keys;
  if (!inputs.worker.resources.claims.empty()) keys.emplace(api::gpu_resource);
  for (const auto& [resource, count] : inputs.accelerators()) {
    std::ranges::move(api::taints_for(resource), std::inserter(keys, keys.end()));
  }
  Json all = inputs.kubernetes.tolerations;
  for (const std::string& key : keys) all.push_back({{"key", key}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
  return all;
}

std::string runtime_class(const Inputs& inputs) {
  if (!inputs.settings.runtime_class.empty()) return inputs.settings.runtime_class;
  const bool uses_nvidia = std::ranges::any_of(
      inputs.accelerators(), [](const auto& entry) { return entry.first.starts_with("nvidia.com/"); });
  return uses_nvidia && inputs.traits.has_nvidia_runtime_class ? std::string(nvidia_runtime_class) : "";
}

}  // namespace

StringMap labels_required_by(const api::PdSpec& roles, api::Role role) {
  StringMap labels = roles.of(role).node_selector;
  if (!roles.topology.placement_group.empty()) labels.emplace(placement_group_label, roles.topology.placement_group);
  return labels;
}

std::string zone_group_of(const Inputs& inputs) {
  if (!inputs.options.has_nodes || !inputs.is_split()) return {};
  const api::PdSpec& roles = *inputs.roles;
  if (!roles.topology.same_zone || !roles.topology.zone.empty()) return {};
  const Json placement =
      Json::array({inputs.endpoint.instance_types, inputs.node_affinity, labels_required_by(roles, api::Role::prefill),
                   labels_required_by(roles, api::Role::decode)});
  return sha256_hex(to_text(placement)).substr(0, 10);
}

Json render_placement(const Inputs& inputs) {
  Json fields = Json::object();
  if (!inputs.options.has_nodes) return fields;
  Json affinity = inputs.endpoint.instance_types.empty() ? inputs.node_affinity : affinity_for_types(inputs);
  if (inputs.roles) require_roles_nodes(inputs, affinity);
  if (inputs.cache) {
    // A label, and not a list of nodes, so that the template stays the same as copies come and go.
    const std::string label = fmt::format("{}{}", api::holder_label_prefix, inputs.cache->cache.copy_name());
    const Json term = term_of(one_of(label, {"true"}));
    affinity["preferredDuringSchedulingIgnoredDuringExecution"].push_back({{"weight", 100}, {"preference", term}});
  }
  if (!affinity.empty()) fields["affinity"]["nodeAffinity"] = affinity;
  if (!zone_group_of(inputs).empty()) {
    fields["affinity"]["podAffinity"] = affinity_for_one_zone(inputs);
  }
  set_unless_empty(fields, "tolerations", tolerations(inputs));
  set_unless_empty(fields, "runtimeClassName", runtime_class(inputs));
  fields["nodeSelector"] = {{"kubernetes.io/os", "linux"}};
  // Nodes that lack a constraint's label are scored last, so zones, which not all clusters label, are left out.
  fields["topologySpreadConstraints"].push_back({{"maxSkew", 1},
                                                 {"topologyKey", "kubernetes.io/hostname"},
                                                 {"whenUnsatisfiable", "ScheduleAnyway"},
                                                 {"labelSelector", {{"matchLabels", inputs.selector()}}}});
  return fields;
}

api::NodeDemands node_demands_of(const Inputs& inputs) {
  if (!inputs.options.has_nodes) return {};
  const Json placement = render_placement(inputs);
  api::NodeDemands demands{.selector = at(placement, cache::required_nodes),
                           .tolerations = list_at(placement, "tolerations")};
  for (const auto& [resource, count] : inputs.accelerators()) demands.resources.push_back(resource);
  return demands;
}

api::NodeDemands node_demands_of_any_role(const Inputs& inputs) {
  api::NodeDemands either = node_demands_of(inputs);
  if (!inputs.is_split()) return either;
  const api::NodeDemands prefill = node_demands_of(with_role(inputs, api::Role::prefill));
  if (prefill.selector.is_null()) either.selector = nullptr;
  const auto add_missing = [](Json::array_t& items, const Json::array_t& more) {
    for (const Json& item : more) {
      if (std::ranges::count(items, item) == 0) items.push_back(item);
    }
  };
  if (!either.selector.is_null()) {
    add_missing(either.selector["nodeSelectorTerms"].get_ref<Json::array_t&>(),
                list_at(prefill.selector, "nodeSelectorTerms"));
  }
  add_missing(either.tolerations, prefill.tolerations);
  std::erase_if(either.resources, [&](const auto& name) { return std::ranges::count(prefill.resources, name) == 0; });
  return either;
}

}  // namespace davit::controllers::endpoint
