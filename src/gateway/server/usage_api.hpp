// Answers /v1/usage, with what the caller has used and what is left of its limits.
#pragma once

#include "gateway/auth/caller.hpp"

namespace davit::gateway {

// `caller` is null for one without a key.
HttpResult<std::string> describe_usage(const Caller* caller);

}  // namespace davit::gateway
