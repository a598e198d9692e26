// Answers /v1/models, with the models that a caller may use and what their engines say of each.
#pragma once

#include "gateway/dispatch/route_match.hpp"

namespace davit::gateway {

HttpResult<std::string> describe_models(const RouteMatch& match, const RouteTable& table, const ApiKey* key);

}  // namespace davit::gateway
