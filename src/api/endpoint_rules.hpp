// The rules across an InferenceEndpointConfig's fields.
#pragma once

#include "api/schema.hpp"

namespace davit::api {

// Upstream's CRD has none of these rules, so the controller checks stored objects too.
void check_endpoint(const Json& object, Problems& problems);
void check_endpoint_change(const Json& before, const Json& after, Problems& problems);

}  // namespace davit::api
