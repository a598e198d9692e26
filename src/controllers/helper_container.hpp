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

}  // namespace davit::controllers
