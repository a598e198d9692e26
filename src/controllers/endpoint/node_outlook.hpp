// Whether a node is coming for a pod that has no room. Karpenter and Cluster Autoscaler say so in the pod's Events, and
// a scheduler that is preempting others in its nomination.
#pragma once

#include "api/pod.hpp"
#include "kube/client.hpp"

namespace davit::controllers::endpoint {

struct NodeOutlook {
  // From the worst to the best.
  enum class Kind : std::uint8_t {
    // Every autoscaler has said that it will add none.
    refused,
    // Nobody has said anything, and no autoscaler is known to run.
    silent,
    // An autoscaler runs, and has yet to say.
    undecided,
    coming,
  };

  Kind kind = Kind::silent;
  // What was said.
  std::string message;

  // Those that are known to run. A cluster may have both, each for other nodes.
  struct Autoscalers {
    bool cluster_autoscaler = false;
    bool karpenter = false;
  };

  // The best of what each has last said. `events` are the pod's own.
  static NodeOutlook read(const api::Pod& pod, const std::vector<Json>& events, Autoscalers running);
  // The best for any of `pods` that is not scheduled.
  static Result<NodeOutlook> find(const kube::Client& client, const api::Pods& pods);

  // Whether it is clear that none is coming for a pod that has waited so long. `node_wait` is how long silence may
  // last.
  [[nodiscard]] bool rules_out_node(Duration waited, Duration node_wait) const;
};

}  // namespace davit::controllers::endpoint
