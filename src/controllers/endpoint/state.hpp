// Which of its eight states an endpoint is in, and why.
#pragma once

#include "controllers/endpoint/roles.hpp"

namespace davit::controllers::endpoint {

struct State {
  // Such as "DeploymentComplete".
  std::string name;
  // One word, and then the words and numbers.
  std::string reason;
  std::string message;
};

// What became of the controller's attempt to bring the children up to date.
struct ReconcileResult {
  RolloutState rollout;
  RolloutState prefill_rollout;
  // What it waits for; empty if nothing.
  std::string waiting_for;
  // Why it cannot go on.
  std::optional<Error> error;
  // About what is brought to nodes ahead of the replicas.
  std::vector<Condition> cache_conditions;
};

// With roles, it is the graver of theirs.
State deployment_state(const api::EndpointConfig& config, const ReconcileResult& result, const ObservedRoles& observed);
State deletion_state(const ReconcileResult& result, const Observed& observed, WallTime now);

std::int64_t count_serving(const Observed& observed);

}  // namespace davit::controllers::endpoint
