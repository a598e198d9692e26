// Where a container's processes listen.
#pragma once

#include <sys/types.h>

#include <vector>

#include "http/address.hpp"

namespace davit::standalone {

// The TCP listeners of every process below `ancestor`.
std::vector<http::Address> listeners_below(pid_t ancestor);

}  // namespace davit::standalone
