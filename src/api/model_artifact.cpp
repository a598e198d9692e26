#include "api/model_artifact.hpp"

#include "api/instance_rules.hpp"

namespace davit::api {

ModelArtifact ModelArtifact::read(const Json& object) {
  const Json& hub = at(object, "spec.source.huggingFace");
  const Json& resolved = at(object, "status.resolved");
  ModelArtifact artifact{.metadata = ObjectMeta::read(object),
                         .hub = {text_at(hub, "repository"), text_at(hub, "revision"), text_at(hub, "secretRef.name")},
                         .problem = first_instance_problem("ModelArtifact", object),
                         .status = {.conditions = Conditions::read(object),
                                    .resolved = resolved,
                                    .commit = text_at(resolved, "revision"),
                                    .size_bytes = integer_at(resolved, "sizeBytes")},
                         .stored = RawObject::read(object)};
  if (const Json& volume = at(object, "spec.source.persistentVolumeClaim"); !volume.is_null()) {
    artifact.volume = ClaimSource{text_at(volume, "claimName"), text_at(volume, "path")};
  }
  return artifact;
}

}  // namespace davit::api
