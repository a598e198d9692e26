#include "api/pd_spec.hpp"

namespace davit::api {
namespace {

RoleSpec read_role_spec(const Json& spec, Role role) {
  const Json& given = at(spec, role == Role::prefill ? "pdSpec.prefillSpec" : "pdSpec.decodingSpec");
  const Json& resources = at(given, "resources");
  return {.replicas = integer_at(given, "replicas", 1),
          .resources = resources.empty() ? std::nullopt : std::optional(ResourceRequirements::read(resources)),
          .args = strings_at(given, "args"),
          .node_selector = string_map_at(given, "nodeSelector"),
          .is_autoscaled = auto_scaling_of(spec, role).is_object()};
}

}  // namespace

std::optional<PdSpec> PdSpec::read(const Json& spec) {
  if (!read_split(spec)) return std::nullopt;
  const Json& topology = at(spec, "pdSpec.topologySpec");
  PdSpec roles{.prefill = read_role_spec(spec, Role::prefill),
               .decode = read_role_spec(spec, Role::decode),
               .topology = {.same_zone = flag_at(topology, "sameAZ", true),
                            .zone = text_at(topology, "availabilityZone"),
                            .placement_group = text_at(topology, "placementGroup")}};
  // A role's own count cannot be zero.
  if (integer_at(spec, "replicas", 1) == 0 && !roles.prefill.is_autoscaled && !roles.decode.is_autoscaled) {
    roles.prefill.replicas = roles.decode.replicas = 0;
  }
  return roles;
}

const Json& auto_scaling_of(const Json& spec, Role role) {
  static const Json none;
  const Json& by_role = read_split(spec) ? at(spec, "pdSpec.autoScalingSpec") : none;
  if (role == Role::prefill) return at(by_role, "prefillAutoScaling");
  const Json& own = at(by_role, "decodingAutoScaling");
  return own.is_object() ? own : at(spec, "autoScalingSpec");
}

}  // namespace davit::api
