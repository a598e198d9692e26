// The kinds that attach to an InferencePool, as one type: InferenceObjective, InferenceModelRewrite, and the retired
// InferenceModel, which did the work of both.
#pragma once

#include "base/object.hpp"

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

struct Companion {
  std::string pool_group;
  ObjectKey pool;
  WallTime created;
  // The priority is that of requests that name this objective in a header, or else this model in their bodies.
  std::string objective;
  std::string model;
  std::int32_t priority = 0;
  std::vector<RewriteRule> rules;
};

Companion read_companion(const Json& object);

}  // namespace davit::api
