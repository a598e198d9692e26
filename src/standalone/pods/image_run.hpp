// The command line by which podman or docker runs one container of a pod.
#pragma once

#include "standalone/pods/launch.hpp"

namespace davit::standalone {

// The name with its registry, which is Docker Hub where a manifest gives none.
std::string qualify_image(const std::string& image);

// `mounts` holds real paths by mount path. No variable's value appears among the arguments.
Result<Launch> plan_image_run(const PodSandbox& sandbox, const ContainerSpec& container, const StringMap& mounts,
                              const StringMap& variables);

}  // namespace davit::standalone
