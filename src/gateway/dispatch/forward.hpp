// Gets a request answered by some replica of a back end: waits for one, and tries another when that is safe.
#pragma once

#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/request_context.hpp"

namespace davit::gateway {

// A local reply means that the caller has been sent no response yet. With `is_pinned`, only the back end's own endpoint
// will do, of all in its pool.
http::Task<HttpResult<>> forward(const DispatchContext& dispatch, const RequestContext& context,
                                 const Downstream& downstream, const Backend& backend, bool is_pinned);

}  // namespace davit::gateway
