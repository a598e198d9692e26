// Gets a prompt's tokens from an engine, so that kvaware can compare it with what the engines report holding.
#pragma once

#include "gateway/policy.hpp"
#include "gateway/pool.hpp"
#include "gateway/upstreams.hpp"

namespace davit::gateway {

// Empty where tokens cannot be had or would not tell: with no engine's events heard, and for adapters and images.
http::Task<routing::TokenBlocks> tokenize(const Inquiry& inquiry, const routing::Request& request, Pool& pool,
                                          IdleUpstreams& upstreams);

}  // namespace davit::gateway
