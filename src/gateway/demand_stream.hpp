// Tells the leading operator what is asked of this gateway: a line each second, and at once when a request is held.
#pragma once

#include "gateway/shared.hpp"
#include "http/server.hpp"

namespace davit::gateway {

// Returns when the caller leaves, or the doorbell is closed.
void stream_demand(Shared& shared, const http::Incoming& request, http::Responder& responder);

}  // namespace davit::gateway
