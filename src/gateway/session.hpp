// Serves one client's connection, from its first request until it closes.
#pragma once

#include "gateway/worker.hpp"

namespace davit::gateway {

// Call it on the worker's thread.
void start_session(Worker& worker, Descriptor socket);

}  // namespace davit::gateway
