// A pool's status in the shape that its version has, with other controllers' entries left as they are.
#pragma once

#include <set>

#include "api/pool.hpp"
#include "api/pool_policy.hpp"

namespace davit::controllers::pool {

struct Observed {
  api::Pods pods;
  // For each pod that something else also routes to, what that is.
  StringMap shared_pods;
  // Why the picker that the pool names cannot be used, and why its Service could not be made; empty if all is well.
  std::string picker_fault;
  std::string service_fault;
  // Those that the server has of the pool's kind.
  Strings versions;
  // Whether Davit has any Gateway, and those of them whose routes lead to the pool.
  bool has_gateways = false;
  std::set<ObjectKey> gateways;
};

Json render_status(const api::InferencePool& pool, const Observed& observed, WallTime now);
Json render_status(const api::PoolPolicy& policy, bool has_pool, WallTime now);

}  // namespace davit::controllers::pool
