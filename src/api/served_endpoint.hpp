// An InferenceEndpointConfig as gateways, the console and commands see it.
#pragma once

#include "api/endpoint_config.hpp"

namespace davit::api {

struct ServedEndpoint {
  // What SageMaker's control API and the console tell of it.
  struct Description {
    std::string state;
    std::string sagemaker_state;
    Conditions conditions;
    std::string image;
    // These two are about its Deployment.
    std::string reason;
    std::string message;
    std::int64_t desired_replicas = 0;
    std::int64_t ready_replicas = 0;
    std::optional<WallTime> updated;
    std::vector<Tag> tags;
  };

  ObjectMeta metadata;
  Endpoint endpoint;
  // As outage_of gives it.
  std::string outage;
  // Changes with whatever an engine's list of models depends on.
  size_t engine_hash = 0;
  Description description;

  static ServedEndpoint read(const Json& object);
};

}  // namespace davit::api
