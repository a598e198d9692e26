#include "controllers/endpoint/render.hpp"

#include "controllers/endpoint/image_cache.hpp"
#include "controllers/endpoint/weights_plan.hpp"
#include "controllers/group/pod_setup.hpp"

namespace davit::controllers::endpoint {
namespace {

// A static volume's size is never checked, but a claim must state one. This is FSx's smallest.
constexpr std::string_view nominal_fsx_size = "1200Gi";
// As Kubernetes reads progressDeadlineSeconds.
constexpr std::int64_t no_deadline = std::numeric_limits<std::int32_t>::max();

Json child(const kube::Resource& resource, const Inputs& inputs, const std::string& name, Json spec) {
  Json object = resource.stub({inputs.endpoint.key.ns, name});
  object["metadata"]["labels"] = inputs.labels();
  set_unless_empty(object["metadata"], "annotations", inputs.annotations());
  if (!inputs.metadata.uid.empty()) {
    object["metadata"]["ownerReferences"] = Json::array({api::reference_to(inputs.metadata)});
  }
  object["spec"] = std::move(spec);
  return object;
}

Json selector_of_role(const Inputs& inputs, api::Role role) {
  Json labels = inputs.selector();
  labels[api::role_label] = api::name_of_role(role);
  return labels;
}

bool has_serving(const api::Pods& pods, api::Role role) {
  return std::ranges::any_of(
      pods, [&](const api::PodPtr& pod) { return api::role_of(pod->metadata) == role && api::is_serving(*pod); });
}

Json service(const Inputs& inputs, const api::Pods& pods) {
  // Pods from before the pdSpec have no role, and must stay in it until a decoder can take over.
  const bool has_decoders =
      inputs.roles && (has_serving(pods, api::Role::decode) || !has_serving(pods, api::Role::both));
  const Json selector = has_decoders ? selector_of_role(inputs, api::Role::decode) : inputs.selector();
  const std::string& name = inputs.worker.port_name;
  const Json port{{"name", name}, {"port", inputs.endpoint.port}, {"targetPort", name}, {"protocol", "TCP"}};
  return child(kube::services, inputs, api::dns_label_for(inputs.endpoint.key.name, "-routing-service"),
               {{"selector", selector}, {"ports", Json::array({port})}});
}

// A minimum would keep a node with a single replica from ever draining. That replica is covered by api/handover.
Json disruption_budget(const Inputs& inputs, const std::string& name, const Json& selector) {
  return child(kube::disruption_budgets, inputs, name,
               {{"selector", selector}, {"maxUnavailable", 1}, {"unhealthyPodEvictionPolicy", "AlwaysAllow"}});
}

// A pod that two budgets select cannot be evicted at all.
void add_disruption_budgets(const Inputs& inputs, bool has_roles, std::vector<Json>& children) {
  Json selector{{"matchLabels", inputs.selector()}};
  if (has_roles) {
    selector["matchExpressions"].push_back({{"key", api::role_label},
                                            {"operator", "NotIn"},
                                            {"values", Json::array({api::name_of_role(api::Role::prefill)})}});
  }
  children.push_back(disruption_budget(inputs, inputs.endpoint.key.name, selector));
  if (!has_roles) return;
  children.push_back(disruption_budget(inputs, api::deployment_of(inputs.endpoint.key, api::Role::prefill).name,
                                       {{"matchLabels", selector_of_role(inputs, api::Role::prefill)}}));
}

Json network_policy(const Inputs& inputs, bool has_roles) {
  const Json own{{"matchLabels", inputs.selector()}};
  Json ingress = Json::array({{{"from", inputs.options.engine_peers}}});
  // Transfers use whichever ports UCX or Mooncake choose, in both directions.
  if (has_roles) ingress.push_back({{"from", Json::array({{{"podSelector", own}}})}});
  group::close_rank_ports(inputs, ingress);
  return child(kube::network_policies, inputs, inputs.endpoint.key.name,
               {{"podSelector", own}, {"policyTypes", {"Ingress"}}, {"ingress", ingress}});
}

// A Deployment stops an old pod only for a new one that has been ready for minReadySeconds, which gateways ignore. The
// hold is thus in force from the write that starts the rollout, and lasts while the operator is away. Kubernetes wants
// it to be shorter than the deadline, so a role that has done its part gives that up.
void hold_old_replicas(RolloutState::Hold hold, Json& spec) {
  if (hold == RolloutState::Hold::none) return;
  if (hold == RolloutState::Hold::waiting) spec["progressDeadlineSeconds"] = no_deadline;
  spec["minReadySeconds"] = integer_at(spec, "progressDeadlineSeconds") - 1;
}

void add_fsx_volume(const Inputs& inputs, std::vector<Json>& children) {
  const api::ModelSource& source = inputs.endpoint.source;
  const std::string& ns = inputs.endpoint.key.ns;
  const std::string name = fsx_claim_name(inputs);
  const Json common{{"accessModes", {"ReadWriteMany"}}, {"storageClassName", ""}};

  Json volume = kube::volumes.stub({.name = name});
  volume["metadata"]["labels"] = inputs.selector();
  set_unless_empty(volume["metadata"], "annotations", inputs.annotations());
  volume["metadata"]["labels"].update({{namespace_label, ns}, {owner_label, inputs.metadata.uid}});
  volume["spec"] = {{"capacity", {{"storage", nominal_fsx_size}}},
                    {"persistentVolumeReclaimPolicy", "Retain"},
                    {"mountOptions", {"flock"}},
                    {"claimRef", {{"namespace", ns}, {"name", name}}},
                    {"csi",
                     {{"driver", "fsx.csi.aws.com"},
                      {"volumeHandle", source.origin},
                      {"volumeAttributes", {{"dnsname", source.dns_name}, {"mountname", source.mount_name}}}}}};
  volume["spec"].update(common);
  Json claim{{"volumeName", name}, {"resources", {{"requests", {{"storage", nominal_fsx_size}}}}}};
  claim.update(common);
  if (!source.dns_name.empty() && !source.mount_name.empty()) children.push_back(std::move(volume));
  children.push_back(child(kube::volume_claims, inputs, name, claim));
}

}  // namespace

Json render_deployment(const Inputs& inputs, const RolloutState& rollout) {
  const Json pace{{"maxSurge", rollout.in_place ? 0 : 1}, {"maxUnavailable", rollout.in_place ? 1 : 0}};
  // A selector cannot change, so the decoders keep the one that the endpoint had without roles. Each Deployment counts
  // only the pods that it owns.
  const Json selector = inputs.role == api::Role::prefill ? selector_of_role(inputs, inputs.role) : inputs.selector();
  Json deployment = child(kube::deployments, inputs, api::deployment_of(inputs.endpoint.key, inputs.role).name,
                          {{"selector", {{"matchLabels", selector}}},
                           {"template", rollout.active()},
                           {"strategy", {{"type", "RollingUpdate"}, {"rollingUpdate", pace}}},
                           {"progressDeadlineSeconds", inputs.endpoint.deadline_seconds},
                           {"revisionHistoryLimit", 2}});
  if (inputs.cache) deployment["metadata"].update(inputs.cache->mount_metadata(inputs.cache->endpoint_claim()), true);
  hold_old_replicas(rollout.hold, deployment["spec"]);
  rollout.write(deployment);
  return deployment;
}

bool has_prefill_pods(const Inputs& inputs, const api::Pods& pods) {
  return inputs.is_split() || std::ranges::any_of(pods, [](const api::PodPtr& pod) {
           return api::role_of(pod->metadata) == api::Role::prefill;
         });
}

std::vector<Json> render_supporting_objects(const Inputs& inputs, const api::Pods& pods) {
  const bool has_roles = has_prefill_pods(inputs, pods);
  std::vector<Json> children;
  children.push_back(service(inputs, pods));
  if (inputs.options.has_nodes) add_disruption_budgets(inputs, has_roles, children);
  if (!inputs.options.engine_peers.is_null()) children.push_back(network_policy(inputs, has_roles));
  if (inputs.endpoint.source.type == api::ModelSource::Type::fsx) add_fsx_volume(inputs, children);
  return children;
}

std::vector<Json> render(const Inputs& inputs) {
  std::vector<Json> children;
  const auto add_deployment = [&](const Inputs& role) {
    Json& deployment = children.emplace_back(render_deployment(role, advance_rollout({}, role, {}, {})));
    set_unless_empty(deployment["metadata"], "annotations", role.annotations());
    deployment["spec"]["replicas"] = role.endpoint.initial_replicas;
  };
  add_deployment(inputs);
  if (inputs.is_split()) add_deployment(with_role(inputs, api::Role::prefill));
  std::ranges::move(render_supporting_objects(inputs, {}), std::back_inserter(children));
  if (inputs.model_cache.caches_image) {
    children.push_back(render_image_cache(inputs));
    if (inputs.metadata.uid.empty()) children.back()["metadata"].erase("ownerReferences");
  }
  return children;
}

}  // namespace davit::controllers::endpoint
