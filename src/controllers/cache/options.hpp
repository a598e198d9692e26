// How the place where the cache controller runs differs from others.
#pragma once

#include "api/grants.hpp"

namespace davit::controllers::cache {

struct Options {
  // Where agents find their download credentials and keep their resolved listings.
  std::string agent_namespace;
  // Where the credentials of cluster-wide caches are. KServe runs its download jobs there.
  std::string job_namespace = "kserve-localmodel-jobs";
  api::Grants grants;
  // Without nodes there are no volumes, labels or KServe services either.
  bool has_nodes = true;
  // Whether ModelArtifacts are among caches' users.
  bool serves_artifacts = true;
};

}  // namespace davit::controllers::cache
