// A pod's volumes as folders on the machine.
#pragma once

#include "standalone/pods/host.hpp"

namespace davit::standalone {

// Makes the volume ready, with the present content of any Secret or ConfigMap behind it, and gives its real path.
Result<fs::path> prepare_volume(const PodHost& host, const std::string& name);

// Frees the RAM that a pod's volumes hold. The rest of its folder stays.
void release_memory_volumes(const fs::path& pod_folder);

}  // namespace davit::standalone
