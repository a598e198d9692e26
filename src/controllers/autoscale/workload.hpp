// One target that Davit sizes, the object that asks for that, and what one round has made of it.
#pragma once

#include "controllers/autoscale/demand_feed.hpp"
#include "controllers/autoscale/metric_client.hpp"
#include "controllers/autoscale/scale_target.hpp"

namespace davit::controllers::autoscale {

struct Workload {
  // An endpoint, or a VariantAutoscaling.
  kube::Object object;
  api::ScaleTargetRef reference;
  std::string model;
  // A variant's fields are given in these terms too.
  api::AutoScaling scaling;
  api::ScalingSettings settings;
  double price = 10;
  // The endpoint that the target belongs to; null if there is none.
  kube::Object endpoint;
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
  bool has_waiting_requests = false;
  // By pod. The least is the first to go.
  std::map<std::string, double> deletion_costs;

  [[nodiscard]] bool is_variant() const { return text_at(*object, "kind") == "VariantAutoscaling"; }
};

// The caches that say what is to be sized.
struct ScalingSpecs {
  std::vector<kube::Object> variants;
  // Those with an autoScalingSpec whose models are awake. Each model's oldest comes first.
  std::vector<kube::Object> endpoints;
  std::vector<kube::Object> foreign_scalers;
  std::function<kube::Object(const ObjectKey&)> find_endpoint;
};

// A target's count belongs to the first of another autoscaler, its oldest VariantAutoscaling, and its autoScalingSpec.
std::vector<Workload> list_workloads(const ScalingSpecs& specs);

// What all that is sized in one round have in common.
struct RoundInputs {
  TimePoint now;
  // Once a second. Other rounds only answer a held request, and take no sample.
  bool is_tick = false;
  GatewayReports reports;
  MetricClient& metric_client;

  // All that the gateways report of the pools that hold any of these; empty if there is none.
  [[nodiscard]] std::optional<scaling::Demand> demand_for(std::span<Workload* const> workloads) const;
  // Empty unless a gateway is silent.
  [[nodiscard]] std::string silence() const;
};

// The loads of a workload's serving pods. It sets `metrics_error` if one that matters cannot be read.
std::vector<scaling::EngineLoad> read_engines(Workload& workload, const RoundInputs& round, bool are_required);

}  // namespace davit::controllers::autoscale
