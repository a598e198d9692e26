#include "api/served_endpoint.hpp"

namespace davit::api {

ServedEndpoint ServedEndpoint::read(const Json& object) {
  const Json& spec = at(object, "spec");
  const Json& deployment = at(object, "status.deploymentStatus");
  return {.metadata = ObjectMeta::read(object),
          .endpoint = read_endpoint(object),
          .outage = outage_of(object),
          .engine_hash = std::hash<std::string>()(to_text(at(spec, "worker")) + to_text(at(spec, "modelSourceConfig"))),
          .description = {.state = text_at(object, "status.state"),
                          .sagemaker_state = text_at(object, "status.endpoints.sagemaker.state"),
                          .conditions = Conditions::read(object),
                          .image = text_at(spec, "worker.image"),
                          .reason = text_at(deployment, "reason"),
                          .message = text_at(deployment, "message"),
                          .desired_replicas = integer_at(object, "status.replicas"),
                          .ready_replicas = integer_at(deployment, "status.readyReplicas"),
                          .updated = parse_time(text_at(deployment, "lastUpdated")),
                          .tags = read_tags(object)}};
}

}  // namespace davit::api
