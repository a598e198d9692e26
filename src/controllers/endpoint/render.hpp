// The objects that an endpoint becomes.
#pragma once

#include "controllers/endpoint/rollout.hpp"

namespace davit::controllers::endpoint {

// On a PersistentVolume, which no object in a namespace can own: the namespace and the uid of its endpoint.
inline constexpr std::string_view namespace_label = "davit.dev/namespace";
inline constexpr std::string_view owner_label = "davit.dev/owner";

// It has no replica count. That is given once, at creation.
Json render_deployment(const Inputs& inputs, const RolloutState& rollout);
// Whether there are any, or will be. They outlast a pdSpec for a while.
bool has_prefill_pods(const Inputs& inputs, const api::Pods& pods);
// All but the Deployments. `pods` are those of every role.
std::vector<Json> render_supporting_objects(const Inputs& inputs, const api::Pods& pods);
// Everything, as at creation.
std::vector<Json> render(const Inputs& inputs);

}  // namespace davit::controllers::endpoint
