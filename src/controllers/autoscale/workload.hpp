// One target that Davit sizes, the object that asks for that, and what one round has made of it.
#pragma once

#include "controllers/autoscale/scale_target.hpp"
#include "controllers/autoscale/scaled_endpoint.hpp"
#include "scaling/gpu_user.hpp"

namespace davit::controllers::autoscale {

// The replicas that share one pool's demand, and so are sized together.
struct PoolKey {
  ObjectKey model;
  bool is_prefill = false;

  auto operator<=>(const PoolKey&) const = default;
};

struct Workload {
  // Of the endpoint or the VariantAutoscaling that asks.
  std::shared_ptr<const api::ObjectMeta> owner;
  // Null if an endpoint asks.
  api::VariantAutoscalingPtr variant;
  api::ScaleTargetRef reference;
  std::string model;
  // `both` unless its model is split.
  api::Role role = api::Role::both;
  // A variant's fields are given in these terms too.
  api::AutoScaling scaling;
  api::ScalingSettings settings;
  double cost = 10;
  // The endpoint that the target belongs to; null if there is none.
  ScaledEndpointPtr endpoint;
  // Another autoscaler of the target, to which its count is left; empty if there is none.
  std::string foreign_scaler;
  // What is wrong with its settings, and is worked around.
  Strings warnings;

  // Null while it cannot be read, which `unresolved` then explains.
  ScaleTarget* target = nullptr;
  std::optional<Error> unresolved;
  // What it should have; empty if there is no decision. The rest is empty if that is what it has.
  std::optional<int> replicas;
  std::string reason;
  std::string explanation;
  // What it goes by, and why some of that cannot be known.
  std::string metric_source;
  std::string metrics_error;
  // For sharing GPUs.
  int needed = 0;
  std::optional<scaling::RoleLoad> load;
  bool has_threshold = false;
  bool has_waiting_requests = false;
  // Whether the other role of its model has requests.
  bool is_other_role_busy = false;
  // Whether it has fewer than it wants, so that the other role gets its share of the GPUs.
  bool yields_to_other_role = false;
  // By pod. The least is the first to go.
  std::map<std::string, double> deletion_costs;

  [[nodiscard]] ObjectKey model_key() const { return {owner->key.ns, model}; }
  [[nodiscard]] bool is_prefill() const { return role == api::Role::prefill; }
  [[nodiscard]] PoolKey pool_key() const { return {model_key(), is_prefill()}; }
  // The same from round to round. An endpoint may ask for two.
  [[nodiscard]] std::string id() const { return !variant && is_prefill() ? owner->uid + "/prefill" : owner->uid; }
  // Whether nothing can be said of it for now, as while its first readings are on their way.
  [[nodiscard]] bool is_unknown() const { return unresolved ? unresolved->retryable() : !replicas; }
  // The template's, or else that of llm-d's label.
  [[nodiscard]] const std::string& accelerator() const {
    if (target != nullptr && !target->pod_template().accelerator.empty()) return target->pod_template().accelerator;
    return owner->label("inference.optimization/acceleratorName");
  }
};

}  // namespace davit::controllers::autoscale
