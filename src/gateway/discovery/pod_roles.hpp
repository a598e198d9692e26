// What a pod's labels say of its part in serving a model.
#pragma once

#include "api/pod.hpp"

namespace davit::gateway {

// Whether it is one of a LeaderWorkerSet's that is not its group's first. Those may pass their probes, and serve
// nothing.
bool is_follower(const api::Pod& pod);
// Which of its model's two pools it belongs in. One that can play both roles is with the decoders.
api::Role pool_role_of(const api::Pod& pod);
// Whether their model needs a prefill pool. llm-d labels pods as decoders even where there are no others.
bool has_roles(const api::Pods& pods);
// As in routing::Replica, for a pod of this endpoint or InferencePool.
std::uint64_t revision_of(const api::Pod& pod, const ObjectKey& owner);

}  // namespace davit::gateway
