// The fields of a Deployment that Davit reads.
#pragma once

#include "api/object_meta.hpp"

namespace davit::api {

struct Deployment {
  struct Strategy {
    std::string type;
    // Each is a count, a percentage such as "25%", or null.
    Json max_surge;
    Json max_unavailable;
  };
  struct Spec {
    std::int64_t replicas = 0;
    bool paused = false;
    std::int64_t min_ready_seconds = 0;
    std::int64_t progress_deadline_seconds = 0;
    Strategy strategy;
    // These two are only ever passed on whole.
    Json selector;
    Json pod_template;
  };
  struct Status {
    std::int64_t observed_generation = 0;
    std::int64_t replicas = 0;
    std::int64_t updated_replicas = 0;
    std::int64_t ready_replicas = 0;
    std::int64_t available_replicas = 0;
    std::int64_t unavailable_replicas = 0;
    Conditions conditions;
    // The same, to be copied into an endpoint's status.
    Json verbatim_conditions;
  };

  ObjectMeta metadata;
  Spec spec;
  Status status;

  static Deployment read(const Json& object);
};

}  // namespace davit::api
