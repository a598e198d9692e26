// An endpoint as the autoscaler watches it: what it asks for, and what a wake must know before any replica can tell.
#pragma once

#include "api/autoscalers.hpp"

namespace davit::controllers::autoscale {

struct ScaledEndpoint : api::EndpointScaling {
  // For each replica; zero if there is no limit.
  double max_concurrent_requests = 0;
  // The Autoscaling condition in its status.
  std::optional<Condition> stated_condition;

  static ScaledEndpoint read(const Json& object) {
    const api::Conditions conditions = api::Conditions::read(object);
    ScaledEndpoint endpoint{api::EndpointScaling::read(object)};
    endpoint.max_concurrent_requests =
        static_cast<double>(integer_at(object, "spec.worker.requestLimits.maxConcurrentRequests"));
    if (conditions.has(api::autoscaling_condition)) {
      endpoint.stated_condition = conditions.get(api::autoscaling_condition).condition();
    }
    return endpoint;
  }
};

using ScaledEndpointPtr = std::shared_ptr<const ScaledEndpoint>;

}  // namespace davit::controllers::autoscale
