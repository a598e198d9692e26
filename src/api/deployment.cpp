#include "api/deployment.hpp"

namespace davit::api {

Deployment Deployment::read(const Json& object) {
  const Json& spec = at(object, "spec");
  const Json& status = at(object, "status");
  return {.metadata = ObjectMeta::read(object),
          .spec = {.replicas = integer_at(spec, "replicas"),
                   .paused = flag_at(spec, "paused"),
                   .min_ready_seconds = integer_at(spec, "minReadySeconds"),
                   .progress_deadline_seconds = integer_at(spec, "progressDeadlineSeconds"),
                   .strategy = {.type = text_at(spec, "strategy.type"),
                                .max_surge = at(spec, "strategy.rollingUpdate.maxSurge"),
                                .max_unavailable = at(spec, "strategy.rollingUpdate.maxUnavailable")},
                   .selector = at(spec, "selector"),
                   .pod_template = at(spec, "template")},
          .status = {.observed_generation = integer_at(status, "observedGeneration"),
                     .replicas = integer_at(status, "replicas"),
                     .updated_replicas = integer_at(status, "updatedReplicas"),
                     .ready_replicas = integer_at(status, "readyReplicas"),
                     .available_replicas = integer_at(status, "availableReplicas"),
                     .unavailable_replicas = integer_at(status, "unavailableReplicas"),
                     .conditions = Conditions::read(object),
                     .verbatim_conditions = at(status, "conditions")}};
}

}  // namespace davit::api
