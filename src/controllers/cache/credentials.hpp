// Turns the ways in which KServe's users give credentials into an order for the agents, and holds a namespace's cache
// to its grants.
#pragma once

#include "api/cache_messages.hpp"
#include "api/model_cache.hpp"
#include "controllers/cache/options.hpp"
#include "kube/client.hpp"

namespace davit::controllers::cache {

// `containers` are the ClusterStorageContainers. It fails only when the API cannot be asked; what the user must mend
// becomes the order's refusal.
Result<api::Order> compose_order(const kube::Client& client, const Options& options, const api::ModelCache& cache,
                                 const std::vector<Json>& containers);

}  // namespace davit::controllers::cache
