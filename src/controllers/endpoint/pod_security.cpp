#include "controllers/endpoint/pod_security.hpp"

namespace davit::controllers::endpoint {
namespace {

// That of Davit's image.
constexpr std::int64_t helper_user = 65532;

bool is_restricted(const Inputs& inputs) {
  return inputs.traits.pod_security == ClusterTraits::PodSecurity::restricted;
}

// Zero if the worker runs as its image says, or as root.
std::int64_t worker_user(const Inputs& inputs) {
  return integer_at(inputs.settings.security_context, "runAsUser",
                    integer_at(inputs.settings.pod_security_context, "runAsUser"));
}

Json pod_defaults() { return {{"runAsNonRoot", true}, {"seccompProfile", {{"type", "RuntimeDefault"}}}}; }

// What the owner has set stays.
void add_defaults(Json& owner, Json defaults) {
  defaults.update(members_at(owner, "securityContext"), true);
  owner["securityContext"] = std::move(defaults);
}

void secure_helper(const Inputs& inputs, Json& helper) {
  Json defaults = pod_defaults();
  if (!inputs.traits.assigns_users) defaults["runAsUser"] = helper_user;
  // As the worker's user, it leaves files that the worker can change.
  if (worker_user(inputs) != 0) defaults["runAsUser"] = worker_user(inputs);
  add_defaults(helper, std::move(defaults));
  if (integer_at(helper, "securityContext.runAsUser", helper_user) == 0) {
    helper["securityContext"].erase("runAsNonRoot");
  }
}

}  // namespace

bool allows_root(const Inputs& inputs) {
  const api::PodSettings& settings = inputs.settings;
  const bool is_non_root =
      flag_at(settings.security_context, "runAsNonRoot") || flag_at(settings.pod_security_context, "runAsNonRoot");
  return !inputs.options.has_nodes || !(is_restricted(inputs) || is_non_root);
}

bool allows_host_paths(const Inputs& inputs) {
  return inputs.traits.pod_security == ClusterTraits::PodSecurity::privileged;
}

void add_security_contexts(const Inputs& inputs, size_t helpers, Json& spec) {
  if (!inputs.options.has_nodes) return;
  Json& worker = spec["containers"][0];
  set_unless_empty(spec, "securityContext", inputs.settings.pod_security_context);
  set_unless_empty(worker, "securityContext", inputs.settings.security_context);
  for (size_t i = 0; i < helpers; ++i) secure_helper(inputs, spec["initContainers"][i]);
  if (!is_restricted(inputs)) return;

  const Json unprivileged{{"allowPrivilegeEscalation", false}, {"capabilities", {{"drop", {"ALL"}}}}};
  add_defaults(spec, pod_defaults());
  add_defaults(worker, unprivileged);
  for (size_t i = helpers; i < list_at(spec, "initContainers").size(); ++i) {
    add_defaults(spec["initContainers"][i], unprivileged);
  }
}

}  // namespace davit::controllers::endpoint
