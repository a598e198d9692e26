// An endpoint's Deployments taken together: one for decoders, which is the only one without a pdSpec, and one for
// prefill.
#pragma once

#include "controllers/endpoint/rollout.hpp"

namespace davit::controllers::endpoint {

struct ObservedRoles {
  // With the pods that do both.
  Observed decode;
  Observed prefill;

  [[nodiscard]] Observed& of(api::Role role) { return role == api::Role::prefill ? prefill : decode; }
  // All the pods, under a Deployment with the sums of both roles' counts.
  [[nodiscard]] Observed together() const;
};

// Whether prefill replicas must stay, though the spec no longer asks for them. `rollout` is the decoders'.
bool decoders_need_prefill(const RolloutState& rollout, const Observed& decode);

// The replicas that can answer a request: those that decode, and have a prefill replica if their engine needs one.
std::int64_t count_answering(const ObservedRoles& observed, WallTime now);

Condition describe_roles(const api::PdSpec& roles, const ObservedRoles& observed);

}  // namespace davit::controllers::endpoint
