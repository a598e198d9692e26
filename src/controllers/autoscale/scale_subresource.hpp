// The blocking calls that read and write a target's replica count.
#pragma once

#include "api/autoscaling.hpp"
#include "api/scale.hpp"
#include "kube/client.hpp"

namespace davit::controllers::autoscale {

struct ScaleReading {
  kube::Resource resource;
  api::Scale scale;
  // Empty if it cannot be read, since Davit may be allowed to scale a kind that it may not read.
  std::optional<api::TemplateSummary> pod_template;
};

// `resource` is what an earlier reading found, which spares the search for it.
Result<ScaleReading> read_scale(const kube::Client& client, const api::ScaleTargetRef& target,
                                std::optional<kube::Resource> resource);

// The pods in `leaving` are first marked as those to go.
Result<> write_scale(const kube::Client& client, const kube::Resource& resource, const ObjectKey& target, int replicas,
                     const std::vector<ObjectKey>& leaving);

}  // namespace davit::controllers::autoscale
