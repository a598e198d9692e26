#include "api/autoscalers.hpp"

#include <algorithm>

#include "api/endpoint.hpp"
#include "api/pd_spec.hpp"

namespace davit::api {
namespace {

ScaleTargetRef read_scale_target(const Json& object) {
  const Json& reference = at(object, "spec.scaleTargetRef");
  const std::string kind = text_at_or(reference, "kind", "Deployment");
  const ObjectKey key{namespace_of(object), text_at(reference, "name")};
  return {text_at(reference, "apiVersion"), kind, kind == "InferenceEndpointConfig" ? deployment_of(key) : key};
}

std::optional<AutoScaling> read_optional_scaling(const Json& spec) {
  return spec.is_object() ? std::optional(read_auto_scaling(spec)) : std::nullopt;
}

RoleScaling read_role(const Json& object, Role role) {
  const Json& spec = at(object, "spec");
  const Json& own = at(spec, role == Role::prefill ? "pdSpec.prefillSpec" : "pdSpec.decodingSpec");
  const std::string& selected = text_at(member(at(own, "nodeSelector"), "node.kubernetes.io/instance-type"));
  const Json& scaling = auto_scaling_of(spec, role);
  const char* own_field = role == Role::prefill ? "prefillAutoScaling" : "decodingAutoScaling";
  return {.role = role,
          .deployment = deployment_of(key_of(object), role),
          .instance_type = text_at_or(spec, "instanceType", selected),
          .replicas = read_optional_scaling(scaling),
          .field = &scaling == &at(spec, "autoScalingSpec") ? "autoScalingSpec" : own_field};
}

std::vector<RoleScaling> read_roles(const Json& object) {
  if (!read_split(at(object, "spec"))) return {read_role(object, Role::both)};
  return {read_role(object, Role::prefill), read_role(object, Role::decode)};
}

AutoScaling read_variant_scaling(const Json& spec, const ScalingSettings& settings) {
  AutoScaling scaling = read_auto_scaling({{"minReplicaCount", integer_at(spec, "minReplicas", 1)},
                                           {"maxReplicaCount", integer_at(spec, "maxReplicas", 2)}});
  scaling.cooldown = settings.idle_timeout;
  scaling.initial_cooldown = 0s;
  scaling.down_delay = settings.down_delay;
  return scaling;
}

}  // namespace

EndpointScaling EndpointScaling::read(const Json& object) {
  const Json& spec = at(object, "spec");
  return {.metadata = ObjectMeta::read(object),
          .settings = read_scaling_settings(object),
          .model = text_at(spec, "modelName"),
          .endpoint_name = text_at(spec, "endpointName"),
          .has_metrics = flag_at(spec, "metrics.enabled", true),
          .roles = read_roles(object),
          .gateways = read_optional_scaling(at(spec, "intelligentRoutingSpec.autoScalingSpec"))};
}

const RoleScaling& EndpointScaling::role_at(const ObjectKey& deployment) const {
  return roles.front().deployment == deployment ? roles.front() : roles.back();
}

VariantAutoscaling VariantAutoscaling::read(const Json& object) {
  const Json& spec = at(object, "spec");
  const Json& allocation = at(object, "status.desiredOptimizedAlloc");
  const Result<ScalingSettings> settings = read_scaling_settings(object);
  // A cost of nothing would make any number of replicas as good as the fewest.
  const double cost = std::clamp(parse_number<double>(text_at(spec, "variantCost")).value_or(10), 1e-4, 1e12);
  return {.metadata = ObjectMeta::read(object),
          .settings = settings,
          .spec = {.target = read_scale_target(object),
                   .model = text_at(spec, "modelID"),
                   .scaling = read_variant_scaling(spec, settings.value_or(ScalingSettings())),
                   .cost = cost,
                   .stated_cost = as_quantity(at(spec, "variantCost")).value_or(0)},
          .status = {.conditions = Conditions::read(object),
                     .desired_replicas = integer_at(allocation, "numReplicas", -1),
                     .accelerator = text_at(allocation, "accelerator"),
                     .last_run_time = text_at(allocation, "lastRunTime")},
          .stored = RawObject::read(object)};
}

ForeignScaler ForeignScaler::read(const Json& object) { return {ObjectMeta::read(object), read_scale_target(object)}; }

std::string ForeignScaler::describe() const { return fmt::format("the {} {}", metadata.kind, metadata.key.name); }

}  // namespace davit::api
