// Answers /v1/models, with the models that a caller may use and what their engines say of each.
#pragma once

#include "gateway/routes.hpp"

namespace davit::gateway {

Verdict<std::string> describe_models(const Target& target, const Directory& directory, const ApiKey* key);

}  // namespace davit::gateway
