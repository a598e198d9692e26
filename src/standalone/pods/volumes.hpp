// A pod's volumes as folders on the machine.
#pragma once

#include "standalone/pods/sandbox.hpp"

namespace davit::standalone {

// Makes the volume ready, with the present content of any Secret or ConfigMap behind it, and gives its real path.
Result<fs::path> prepare_volume(const PodSandbox& sandbox, const std::string& name);

// Makes the folders of a subPath that are missing, each with its volume's mode.
Result<> make_sub_path(const fs::path& volume, const fs::path& inner);

}  // namespace davit::standalone
