// Chooses a server for an exchange that the gateway does not read, and another if that one cannot be reached.
#pragma once

#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/fallback.hpp"

namespace davit::gateway {

// As with `forward`, a local reply means that the caller has been sent no response yet.
http::Task<HttpResult<>> pass_to_service(const DispatchContext& dispatch, const RequestContext& context,
                                         const Downstream& downstream, const Destination& service);
// The exchange holds a slot in the pool for as long as it lasts.
http::Task<HttpResult<>> pass_to_pool(const DispatchContext& dispatch, const RequestContext& context,
                                      const Downstream& downstream, const Target& target);

}  // namespace davit::gateway
