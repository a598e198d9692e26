// The kinds that attach to an InferencePool, as one type: InferenceObjective, InferenceModelRewrite, and the retired
// InferenceModel, which did the work of both.
#pragma once

#include "api/object_meta.hpp"

namespace davit::api {

struct RewriteRule {
  struct Target {
    std::string model;
    std::uint64_t weight = 1;
  };

  // Empty for every model.
  Strings models;
  std::vector<Target> targets;
};

struct PoolPolicy {
  ObjectMeta metadata;
  std::string pool_group;
  std::string pool_name;
  // Empty if it refers to another kind.
  ObjectKey pool;
  // The priority is that of requests that name this objective in a header, or else this model in their bodies.
  std::string objective;
  std::string model;
  std::int32_t priority = 0;
  std::vector<RewriteRule> rules;
  // What it was read from, for writing back with a status.
  Json object;

  static PoolPolicy read(const Json& object);
};

}  // namespace davit::api
