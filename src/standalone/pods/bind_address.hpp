// On a cluster a pod has a network to itself, so manifests tell engines to listen on every address. A process here
// would then be open to the network without a key, and would shut out its fellow replicas.
#pragma once

#include "base/process.hpp"

namespace davit::standalone {

// Puts the pod's address wherever the command or its variables ask for every address, and gives it to an engine that
// would otherwise choose its own.
void bind_to_address(const std::string& address, ProcessSpec& command);

}  // namespace davit::standalone
