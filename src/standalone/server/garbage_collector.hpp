// Removes what has lost its owner or its namespace, and Events after an hour, and completes deletions that wait for
// an object's dependents.
#pragma once

#include "standalone/server/registry.hpp"

namespace davit::standalone {

// Runs until `stop` is requested.
void collect_garbage(Registry& registry, const std::stop_token& stop);

}  // namespace davit::standalone
