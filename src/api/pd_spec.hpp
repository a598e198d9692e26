// An endpoint's pdSpec, which gives prefill and decoding replicas of their own.
#pragma once

#include "api/roles.hpp"
#include "api/worker_spec.hpp"

namespace davit::api {

struct RoleSpec {
  // Zero where spec.replicas stops the endpoint.
  std::int64_t replicas = 1;
  // Empty leaves it the worker's.
  std::optional<ResourceRequirements> resources;
  Strings args;
  StringMap node_selector;
  // Whether an autoScalingSpec has its count.
  bool is_autoscaled = false;
};

struct TopologySpec {
  bool same_zone = true;
  std::string zone;
  std::string placement_group;
};

struct PdSpec {
  RoleSpec prefill;
  RoleSpec decode;
  TopologySpec topology;

  [[nodiscard]] const RoleSpec& of(Role role) const { return role == Role::prefill ? prefill : decode; }

  // `spec` is the endpoint's. Empty unless it has both roles.
  static std::optional<PdSpec> read(const Json& spec);
};

// The autoScalingSpec that sizes a role; null if none does. The endpoint's own is for decoders that have no other.
const Json& auto_scaling_of(const Json& spec, Role role);

}  // namespace davit::api
