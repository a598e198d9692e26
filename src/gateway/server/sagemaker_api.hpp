// The calls of SageMaker's control API that clients make before they invoke an endpoint. All of them only read.
#pragma once

#include "gateway/auth/api_key.hpp"
#include "gateway/upstream/route_table.hpp"

namespace davit::gateway {

// `target` is the header X-Amz-Target. `key` is null for a caller without one.
HttpResult<std::string> answer_sagemaker_call(std::string_view target, std::string_view body, const RouteTable& table,
                                              const ApiKey* key);

}  // namespace davit::gateway
