// Gets a request answered by some replica of a pool: waits for one, and tries another when that is safe.
#pragma once

#include "gateway/relay.hpp"

namespace davit::gateway {

// A refusal means that the caller has been sent nothing yet. `only` is null if any of the pool's endpoints will do.
http::Task<Verdict<>> forward(const Call& call, Pool& pool, const Key* only, int priority);

}  // namespace davit::gateway
