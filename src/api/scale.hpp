// What the autoscaler reads of a target of any kind: its scale subresource, and its pod templates.
#pragma once

#include "base/json.hpp"

namespace davit::api {

struct Scale {
  int replicas = 0;
  std::string selector;

  static Scale read(const Json& scale);
};

// Of a Deployment, a StatefulSet or a LeaderWorkerSet.
struct TemplateSummary {
  // The product that its pods' nodes must have; empty if it names none.
  std::string accelerator;
  // Null if it has no template.
  Json pod_labels;

  static TemplateSummary read(const Json& object);
};

}  // namespace davit::api
