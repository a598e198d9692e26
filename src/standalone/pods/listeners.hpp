// Where a container's processes listen. On a cluster a pod has a network to itself, but here an engine that takes
// every address is open to the network without a key, and shuts out its fellow replicas.
#pragma once

#include <sys/types.h>

#include <vector>

#include "http/address.hpp"

namespace davit::standalone {

// The TCP listeners of every process below `ancestor`.
std::vector<http::Address> listeners_below(pid_t ancestor);

}  // namespace davit::standalone
