// The Service that a pool of the first form stands for. Later forms imply none.
#pragma once

#include "api/pool.hpp"

namespace davit::controllers::pool {

// The pool's own name, where that can be a Service's.
std::string service_name(const std::string& pool_name);
// Empty if the pool has none. `pod` is one that it selects, or an empty one, and gives the port where the pool does
// not.
std::optional<Json> render_service(const api::InferencePool& pool, const api::Pod& pod);

}  // namespace davit::controllers::pool
