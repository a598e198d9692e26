// Gets a request answered by some replica: waits for one, tries another when that is safe, and then another model.
#pragma once

#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/fallback.hpp"

namespace davit::gateway {

// A local reply means that the caller has been sent no response yet. The request's record points into `targets`.
http::Task<HttpResult<>> forward(const DispatchContext& dispatch, const RequestContext& context,
                                 const Downstream& downstream, std::span<const Target> targets);

}  // namespace davit::gateway
