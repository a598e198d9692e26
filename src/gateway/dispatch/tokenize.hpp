// Gets a prompt's tokens from an engine, so that kvaware can compare it with what the engines report holding.
#pragma once

#include "gateway/upstream/connection_pool.hpp"
#include "gateway/upstream/pool.hpp"
#include "gateway/upstream/routing_policy.hpp"

namespace davit::gateway {

// Empty where tokens cannot be had or would not tell: with no engine's events heard, and for adapters and images.
http::Task<routing::TokenBlocks> tokenize(const RoutingInput& input, const routing::Request& request, Pool& pool,
                                          ConnectionPool& connections);

}  // namespace davit::gateway
