// A ModelArtifact, the files of a model that Instances mount, as typed values.
#pragma once

#include "api/object_meta.hpp"
#include "api/raw_object.hpp"

namespace davit::api {

struct ModelArtifact {
  struct HubSource {
    std::string repository;
    std::string revision;
    // The Secret with its token; empty if there is none.
    std::string secret;
  };
  struct ClaimSource {
    std::string claim;
    std::string path;
  };
  struct Status {
    Conditions conditions;
    // Null until it has been resolved, and then kept as it is. The rest are its fields.
    Json resolved;
    std::string commit;
    std::int64_t size_bytes = 0;
  };

  ObjectMeta metadata;
  // The hub is its source unless it has a claim.
  HubSource hub;
  std::optional<ClaimSource> volume;
  // The first of the rules that it breaks; empty if none.
  std::string problem;
  Status status;
  RawObject stored;

  static ModelArtifact read(const Json& object);
};

}  // namespace davit::api
