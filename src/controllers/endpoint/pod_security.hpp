// The security contexts of an endpoint's pod: what its annotations ask for, and what its namespace's Pod Security level
// demands.
#pragma once

#include "controllers/endpoint/inputs.hpp"

namespace davit::controllers::endpoint {

// Whether Davit's helpers may be root, to write folders that belong to it.
bool allows_root(const Inputs& inputs);
bool allows_host_paths(const Inputs& inputs);

// Takes a pod's spec, whose first `helpers` init containers are Davit's.
void add_security_contexts(const Inputs& inputs, size_t helpers, Json& spec);

}  // namespace davit::controllers::endpoint
