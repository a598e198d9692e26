// Serves one client's connection, from its first request until it closes.
#pragma once

#include "gateway/server/worker.hpp"

namespace davit::gateway {

// Call it on the worker's thread.
void serve_connection(Worker& worker, Descriptor socket);

}  // namespace davit::gateway
