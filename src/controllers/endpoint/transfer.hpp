// What a role adds to a worker, so that its engine hands KV cache to the other role's or takes it from there.
#pragma once

#include "controllers/endpoint/inputs.hpp"

namespace davit::controllers::endpoint {

inline constexpr std::string_view transfer_condition = "KvTransferConfigured";

struct TransferPlan {
  Strings arguments;
  Json::array_t environment;
};

// Empty unless the endpoint is split. `cache_connector` is the one that kvCacheSpec needs of vLLM, or null.
TransferPlan plan_transfer(const Inputs& inputs, const Json& cache_connector);

// Empty if the roles' engines can work together. Otherwise no prefill replica is started.
std::optional<Condition> find_transfer_obstacle(const Inputs& inputs);
bool splits_every_request(const Inputs& inputs);
// Empty without roles.
std::optional<Condition> transfer_configured(const Inputs& inputs);

}  // namespace davit::controllers::endpoint
