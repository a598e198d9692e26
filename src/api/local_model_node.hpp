// A LocalModelNode: the models that the operator wants on one node, and how far the node's agent has got.
#pragma once

#include "api/cache_messages.hpp"
#include "api/model_cache.hpp"

namespace davit::api {

struct LocalModelNode {
  struct Model {
    ObjectKey cache;
    std::string group;
  };

  ObjectMeta metadata;
  std::vector<Model> models;
  // The same, to compare with what `write_entry` gives.
  Json::array_t entries;
  // By the cache's "NAME" or "NAMESPACE/NAME": "Model", and then a state of api::copy_state.
  StringMap model_status;
  NodeReport report;
  RawObject stored;

  static LocalModelNode read(const Json& object);
  // An item of spec.localModels.
  static Json write_entry(const ModelCache& cache, const std::string& group);
};

}  // namespace davit::api
