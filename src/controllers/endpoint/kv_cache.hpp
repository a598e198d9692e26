// What kvCacheSpec adds to a worker: LMCache's settings for vLLM, and the size of llama.cpp's prompt cache.
#pragma once

#include "controllers/endpoint/inputs.hpp"

namespace davit::controllers::endpoint {

struct KvCachePlan {
  Strings arguments;
  // In place of an argument where the endpoint is split, since vLLM takes all its connectors in one flag.
  Json connector;
  Json::array_t environment;
  Json::array_t mounts;
  Json::array_t volumes;
  // Empty without a kvCacheSpec.
  std::optional<Condition> condition;
};

KvCachePlan plan_kv_cache(const Inputs& inputs);

}  // namespace davit::controllers::endpoint
