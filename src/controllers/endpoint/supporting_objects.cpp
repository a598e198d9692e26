#include "controllers/endpoint/supporting_objects.hpp"

#include "controllers/binding.hpp"
#include "controllers/endpoint/render.hpp"

namespace davit::controllers::endpoint {

ObjectKey endpoint_of(const api::ObjectMeta& child) {
  return {child.key.ns.empty() ? child.label(namespace_label) : child.key.ns, api::endpoint_name_of(child)};
}

SupportingObjects::SupportingObjects(const kube::Client& client, const Options& options, const kube::Query& query,
                                     const std::function<void(const api::ObjectMeta&)>& on_change)
    : client_(client), options_(options) {
  std::vector resources{kube::services};
  if (options.has_nodes) {
    resources.insert(resources.end(), {kube::disruption_budgets, kube::volume_claims, kube::network_policies});
  }
  if (options.has_nodes && options.ns.empty()) resources.push_back(kube::volumes);
  for (const kube::Resource& resource : resources) {
    children_.try_emplace(resource.kind, client, resource, query, on_change);
  }
}

Result<> SupportingObjects::ensure(const Inputs& inputs, const api::Pods& pods) {
  if (options_.has_nodes && !has_prefill_pods(inputs, pods)) {
    const ObjectKey budget = api::deployment_of(inputs.endpoint.key, api::Role::prefill);
    TRY(children_.at(kube::disruption_budgets.kind).remove(budget, inputs.metadata));
  }
  for (const Json& child : render_supporting_objects(inputs, pods)) {
    const auto children = children_.find(text_at(child, "kind"));
    if (children == children_.end()) {
      return fail(Code::invalid,
                  "spec.modelSourceConfig: an fsx source needs a PersistentVolume, which an operator for one namespace "
                  "cannot make")
          .next_step("name a claim in a kubernetesVolume source");
    }
    TRY(children->second.ensure(child, inputs.metadata));
    if (children->first == kube::volumes.kind) {
      const ObjectKey claim{inputs.metadata.key.ns, name_of(child)};
      TRY(hasten_binding(client_, children_.at(kube::volume_claims.kind).cache().get(claim),
                         children->second.cache().get(key_of(child))));
    }
  }
  return {};
}

Result<> SupportingObjects::remove_unwanted(const ObjectKey& key, const api::EndpointConfig* config) const {
  TRY(remove_volumes(key, config));
  return config == nullptr ? Result<>() : remove_network_policy(*config);
}

// One that was made before policies were turned off.
Result<> SupportingObjects::remove_network_policy(const api::EndpointConfig& config) const {
  const auto policies = children_.find(kube::network_policies.kind);
  if (policies == children_.end() || !options_.engine_peers.is_null()) return {};
  return policies->second.remove(config.metadata.key, config.metadata);
}

// Only the API object goes. The file system is the user's, and is retained.
Result<> SupportingObjects::remove_volumes(const ObjectKey& key, const api::EndpointConfig* config) const {
  const auto volumes = children_.find(kube::volumes.kind);
  if (volumes == children_.end()) return {};
  for (const kube::Object& child : volumes->second.cache().all()) {
    const auto volume = api::ObjectMeta::read(*child);
    if (endpoint_of(volume) != key || volume.is_deleting() || volume.label(owner_label).empty()) continue;
    const bool is_wanted = config != nullptr && volume.label(owner_label) == config->metadata.uid &&
                           text_at(*child, "status.phase") != "Released";
    if (!is_wanted) TRY(kube::ignore_missing(client_.remove(kube::volumes, volume.key, {.uid = volume.uid})));
  }
  return {};
}

}  // namespace davit::controllers::endpoint
