// Serves one client's connection, from its first request until it closes.
#pragma once

#include "gateway/server/worker.hpp"

namespace davit::gateway {

// Call it on the worker's thread. `port` is null for the gateway's own.
void serve_connection(Worker& worker, Descriptor socket, GatewayPortPtr port);

}  // namespace davit::gateway
