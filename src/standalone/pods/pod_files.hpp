// The files that a pod has on the machine, on disk and in RAM, and their removal. What a container writes belongs to
// its own user, which under docker is usually root, so removing that takes another container.
#pragma once

#include "base/files.hpp"

namespace davit::standalone {

// A private folder in RAM. `link`, among the pod's volumes, leads to it, which is how it is found after a crash.
Result<fs::path> memory_folder(const fs::path& link);
// A name for `path` that needs no quoting. Mount paths are replaced inside shell scripts too, where a space or a dollar
// sign in the data folder's name would otherwise become syntax.
Result<fs::path> plain_alias(const fs::path& pod_folder, const fs::path& path);

// Records what runs a container, so that its files can be removed even once the pod's object has gone.
Result<> note_image(const fs::path& container_folder, const std::string& tool, const std::string& image);

// Frees the RAM that a pod's volumes hold. The rest of its folder stays.
void release_memory_volumes(const fs::path& pod_folder);
// What cannot be removed is logged, and left in a state in which this can be tried again.
void remove_pod_files(const fs::path& pod_folder);

}  // namespace davit::standalone
