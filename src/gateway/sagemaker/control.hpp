// The calls of SageMaker's control API that clients make before they invoke an endpoint. All of them only read.
#pragma once

#include "gateway/directory.hpp"
#include "gateway/keys/key.hpp"

namespace davit::gateway::sagemaker {

// `target` is the header X-Amz-Target. `key` is null for a caller without one.
Verdict<std::string> answer_control_call(std::string_view target, std::string_view body, const Directory& directory,
                                         const ApiKey* key);

}  // namespace davit::gateway::sagemaker
