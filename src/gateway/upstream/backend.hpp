// Where a route leads: a pool, the settings by which its replicas are called, and the policy that chooses among them.
// The request path knows nothing more of where it came from, be that an endpoint, an InferencePool or a list of URLs.
#pragma once

#include "gateway/upstream/pool.hpp"
#include "gateway/upstream/routing_policy.hpp"

namespace davit::gateway {

struct Backend {
  // Each of its replicas has its own transport and key, in a ReplicaSpec, since a rollout changes them pod by pod.
  std::shared_ptr<Pool> pool;
  // For a model's name, the oldest of the endpoints that serve it.
  EndpointPtr endpoint;
  std::shared_ptr<const RoutingPolicy> policy;
  // The replicas that only read prompts, for those of `pool` to decode. Null for a model without roles.
  std::shared_ptr<Pool> prefill_pool;
};

}  // namespace davit::gateway
