// A pod's volumes as folders on the machine.
#pragma once

#include "standalone/pods/host.hpp"

namespace davit::standalone {

// Makes the volume ready, with the present content of any Secret or ConfigMap behind it, and gives its real path.
Result<fs::path> prepare_volume(const PodHost& host, const std::string& name);

// A name for `path` that needs no quoting. Mount paths are replaced inside shell scripts too, where a space or a dollar
// sign in the data folder's name would otherwise become syntax.
Result<fs::path> plain_alias(const PodHost& host, const fs::path& path);

// Frees the RAM that a pod's volumes hold. The rest of its folder stays.
void release_memory_volumes(const fs::path& pod_folder);

}  // namespace davit::standalone
