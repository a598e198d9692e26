#include "api/pod_volumes.hpp"

namespace davit::api {

PodVolumes PodVolumes::read(const Json& pod) {
  PodVolumes all;
  for (const Json& volume : list_at(pod, "spec.volumes")) {
    all.volumes.push_back({text_at(volume, "hostPath.path"), text_at(volume, "persistentVolumeClaim.claimName")});
  }
  for (const char* group : {"spec.initContainers", "spec.containers"}) {
    for (const Json& container : list_at(pod, group)) {
      for (const Json& mount : list_at(container, "volumeMounts")) all.sub_paths.push_back(text_at(mount, "subPath"));
    }
  }
  return all;
}

}  // namespace davit::api
