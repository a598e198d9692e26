// The init containers in which Davit's own image prepares a pod.
#pragma once

#include "api/worker_spec.hpp"

namespace davit::controllers {

inline Json mount(std::string_view volume, std::string_view path, const std::string& sub_path = {}) {
  return api::VolumeMount{.name = std::string(volume), .mount_path = std::string(path), .sub_path = sub_path}.json();
}

inline Json helper_container(const std::string& image, std::string_view name, const Strings& command,
                             const Strings& arguments, const Json& mounted) {
  return {
      {"name", name},
      {"image", image},
      {"imagePullPolicy", "IfNotPresent"},
      {"command", command},
      {"args", arguments},
      {"volumeMounts", Json::array({mounted})},
      {"terminationMessagePolicy", "FallbackToLogsOnError"},
      {"securityContext",
       {{"allowPrivilegeEscalation", false}, {"readOnlyRootFilesystem", true}, {"capabilities", {{"drop", {"ALL"}}}}}}};
}

// Gives a helper the cores and memory of the pod's main container. A pod is charged the larger of the two, so that
// costs nothing, keeps its QoS class, and passes whatever quota or LimitRange the main container passes.
inline void match_resources(Json& helper, const Json& main_resources) {
  for (const char* bound : {"requests", "limits"}) {
    for (const char* resource : {"cpu", "memory"}) {
      const Json& amount = member(member(main_resources, bound), resource);
      if (!amount.is_null()) helper["resources"][bound][resource] = amount;
    }
  }
}

}  // namespace davit::controllers
