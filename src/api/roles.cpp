#include "api/roles.hpp"

#include "api/child_names.hpp"

namespace davit::api {

std::string_view name_of_role(Role role) {
  if (role == Role::both) return "prefill-decode";
  return role == Role::prefill ? "prefill" : "decode";
}

Role role_of(const ObjectMeta& pod) {
  for (const Role role : {Role::prefill, Role::decode}) {
    if (pod.label(role_label) == name_of_role(role)) return role;
  }
  return Role::both;
}

std::optional<Split> read_split(const Json& spec) {
  const Json& given = at(spec, "pdSpec");
  // Earlier versions stored any object here, and one that lacks a role goes on having no effect.
  if (!at(given, "prefillSpec").is_object() || !at(given, "decodingSpec").is_object()) return std::nullopt;
  if (!given.contains("routingThreshold")) return Split();
  return Split{integer_at(given, "routingThreshold")};
}

ObjectKey deployment_of(const ObjectKey& endpoint, Role role) {
  return {endpoint.ns, deployment_name_for(role == Role::prefill ? endpoint.name + "-prefill" : endpoint.name)};
}

}  // namespace davit::api
