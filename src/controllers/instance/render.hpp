// The pod and the Service that an Instance becomes.
#pragma once

#include "api/child_names.hpp"
#include "controllers/instance/artifact_controller.hpp"
#include "controllers/instance/sizing.hpp"

namespace davit::controllers::instance {

// On both. The value is the Instance's uid.
inline constexpr std::string_view instance_label = "app.kubernetes.io/part-of";
inline constexpr std::string_view instance_children_selector = "resource.gpustack.ai/type=instances";
inline constexpr std::string_view revision_annotation = "davit.dev/revision";

struct PodInputs {
  const api::Instance& instance;
  const Options& options;
  Sizing sizing;
  // The hostname label of the node that it is pinned to; empty if it is not.
  std::string hostname;
  std::string runtime_class;
  // By the artifact's name.
  std::map<std::string, ModelVolume> models;
  // Null if it has no ports.
  Json service;
};

// Changes with what may be edited during a stop, in case the stop itself went unseen.
std::string revision_of(const api::Instance& instance);
// Those of the spec, after SSH's if there is a key.
std::vector<api::InstancePort> ports_of(const api::Instance& instance);
inline ObjectKey host_key_secret(const api::Instance& instance) {
  return {instance.metadata.key.ns, api::object_name_for(instance.metadata.key.name, "-ssh-host")};
}

Json render_pod(const PodInputs& inputs);
// The one machine has nothing else to choose node ports, so `choose_port` does there. On a cluster it is null.
Json render_service(const api::Instance& instance, const std::string& host_key,
                    const std::function<int()>& choose_port);

}  // namespace davit::controllers::instance
