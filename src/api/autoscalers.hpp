// The objects that ask for a target to be scaled, with the fields that the autoscaler reads.
#pragma once

#include "api/autoscaling.hpp"
#include "api/object_meta.hpp"
#include "api/raw_object.hpp"

namespace davit::api {

// One of an endpoint's Deployments.
struct RoleScaling {
  Role role = Role::both;
  ObjectKey deployment;
  std::string instance_type;
  // Empty if it is not given.
  std::optional<AutoScaling> replicas;
  // The name of the field that gives it.
  std::string_view field;
};

// The part of an InferenceEndpointConfig that bears on scaling.
struct EndpointScaling {
  ObjectMeta metadata;
  Result<ScalingSettings> settings;
  std::string model;
  std::string endpoint_name;
  bool has_metrics = true;
  // One, or with a pdSpec two.
  std::vector<RoleScaling> roles;
  // Empty if it is not given.
  std::optional<AutoScaling> gateways;

  static EndpointScaling read(const Json& object);

  [[nodiscard]] ObjectKey model_key() const { return {metadata.key.ns, model}; }
  // The Deployment must be one of its own.
  [[nodiscard]] const RoleScaling& role_at(const ObjectKey& deployment) const;
};

struct VariantAutoscaling {
  struct Spec {
    ScaleTargetRef target;
    std::string model;
    // Its bounds and annotations, in the terms of an autoScalingSpec.
    AutoScaling scaling;
    // The first is never zero, and the second is as the manifest has it.
    double cost = 0;
    double stated_cost = 0;
  };
  struct Status {
    Conditions conditions;
    // Of desiredOptimizedAlloc. The count is negative if there is none.
    std::int64_t desired_replicas = -1;
    std::string accelerator;
    std::string last_run_time;
  };

  ObjectMeta metadata;
  Result<ScalingSettings> settings;
  Spec spec;
  Status status;
  RawObject stored;

  static VariantAutoscaling read(const Json& object);

  [[nodiscard]] ObjectKey model_key() const { return {metadata.key.ns, spec.model}; }
};

// A HorizontalPodAutoscaler or a ScaledObject.
struct ForeignScaler {
  ObjectMeta metadata;
  ScaleTargetRef target;

  static ForeignScaler read(const Json& object);

  // Such as "the ScaledObject chat".
  [[nodiscard]] std::string describe() const;
};

using EndpointScalingPtr = std::shared_ptr<const EndpointScaling>;
using VariantAutoscalingPtr = std::shared_ptr<const VariantAutoscaling>;
using ForeignScalerPtr = std::shared_ptr<const ForeignScaler>;

}  // namespace davit::api
