// Turns the ways in which KServe's users give credentials into variables for the agents, and holds a namespace's cache
// to its grants.
#pragma once

#include "api/cache_messages.hpp"
#include "api/model_cache.hpp"
#include "controllers/cache/options.hpp"
#include "kube/client.hpp"

namespace davit::controllers::cache {

// `containers` are the ClusterStorageContainers. It fails only when the API cannot be asked; what the user must mend
// becomes the result's refusal.
Result<api::DownloadCredentials> resolve_credentials(const kube::Client& client, const Options& options,
                                                     const api::ModelCache& cache, const std::vector<Json>& containers);

}  // namespace davit::controllers::cache
