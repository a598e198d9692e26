// The next step that brings a Deployment's pods towards its spec, by Kubernetes's rules. One machine needs no
// ReplicaSets: a pod's label says which template it was made from.
#pragma once

#include "api/deployment.hpp"
#include "api/pod.hpp"

namespace davit::standalone {

inline constexpr std::string_view template_label = "pod-template-hash";

struct RolloutPlan {
  std::int64_t create = 0;
  api::Pods remove;
  Json status;
  // When time alone may change the plan.
  std::optional<Duration> recheck;
};

std::string template_hash(const api::Deployment& deployment);
// `pods` are those that the Deployment controls.
RolloutPlan plan_rollout(const api::Deployment& deployment, const api::Pods& pods, WallTime now);

}  // namespace davit::standalone
