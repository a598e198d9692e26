// Gets a request answered by some replica of a pool: waits for one, and tries another when that is safe.
#pragma once

#include "gateway/relay.hpp"

namespace davit::gateway {

// A refusal means that the caller has been sent nothing yet. With `is_pinned`, only the route's own endpoint will do,
// of all in its pool.
http::Task<Verdict<>> forward(const Call& call, const Route& route, bool is_pinned);

}  // namespace davit::gateway
