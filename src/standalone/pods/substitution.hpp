// The two rewritings that a container's arguments and variables go through.
#pragma once

#include "base/json.hpp"

namespace davit::standalone {

// Replaces $(NAME) as Kubernetes does: an unknown name stays as it is written, and $$ is one $.
std::string expand_variables(std::string_view text, const StringMap& variables);

// Replaces each mount path with its real folder, wherever it stands as a whole path or begins one.
std::string map_mounts(std::string_view text, const StringMap& real_paths);

}  // namespace davit::standalone
