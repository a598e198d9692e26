// What a cluster demands of an endpoint's pods beyond what the manifest says. It is read whenever a template is
// rendered, and is no part of the revision, so a change to it restarts no model.
#pragma once

#include "kube/client.hpp"

namespace davit::controllers::endpoint {

struct ClusterTraits {
  enum class PodSecurity : std::uint8_t { privileged, baseline, restricted };

  // The level that the namespace's label enforces.
  PodSecurity pod_security = PodSecurity::privileged;
  // OpenShift gives each namespace a range of users, and refuses a pod that names another.
  bool assigns_users = false;
  // Where NVIDIA's runtime is not the default, as on k3s and Talos, a pod sees its GPUs only through this class.
  bool has_nvidia_runtime_class = false;
  std::string namespace_uid;
  // Whether every node names its zone. It is read only for an endpoint that is split.
  bool labels_zones = false;
  // Not read, but learned from pods that were refused or failed.
  bool refuses_compile_cache = false;

  // What the operator may not read is taken to be absent.
  static Result<ClusterTraits> read(const kube::Client& client, const std::string& ns);
};

Result<bool> labels_every_zone(const kube::Client& client);

inline constexpr std::string_view zone_label = "topology.kubernetes.io/zone";
inline constexpr std::string_view nvidia_runtime_class = "nvidia";
inline constexpr std::string_view pod_security_label = "pod-security.kubernetes.io/enforce";

}  // namespace davit::controllers::endpoint
