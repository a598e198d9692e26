#include "controllers/endpoint/cluster_traits.hpp"

namespace davit::controllers::endpoint {

Result<ClusterTraits> ClusterTraits::read(const kube::Client& client, const std::string& ns) {
  const Json space = TRY(kube::null_if_hidden(client.get(kube::namespaces, {.name = ns})));
  const Json runtime =
      TRY(kube::null_if_hidden(client.get(kube::runtime_classes, {.name = std::string(nvidia_runtime_class)})));
  ClusterTraits traits{.assigns_users = !annotation_of(space, "openshift.io/sa.scc.uid-range").empty(),
                       .has_nvidia_runtime_class = !runtime.is_null(),
                       .namespace_uid = uid_of(space)};
  if (label_of(space, pod_security_label) == "baseline") traits.pod_security = PodSecurity::baseline;
  if (label_of(space, pod_security_label) == "restricted") traits.pod_security = PodSecurity::restricted;
  return traits;
}

Result<bool> labels_every_zone(const kube::Client& client) {
  bool has_found = false;
  const Result<std::string> listed = client.list(kube::nodes, {.labels = fmt::format("!{}", zone_label)},
                                                 [&](const Json& /*node*/) { has_found = true; });
  if (!listed && listed.error().retryable()) return fail(listed.error());
  return listed && !has_found;
}

}  // namespace davit::controllers::endpoint
