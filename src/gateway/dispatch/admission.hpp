// Gets a request its share of its caller's limits and budgets, and waits for that where waiting can help.
#pragma once

#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/fallback.hpp"

namespace davit::gateway {

// For a request that has a caller. Its answer gains the x-ratelimit headers.
http::Task<HttpResult<Permits>> acquire_permits(const RequestContext& context, std::span<const Target> targets,
                                                const Downstream& downstream, const Settings& settings);

}  // namespace davit::gateway
