// An autoScalingSpec as typed values, and the annotations that go with it or with a VariantAutoscaling.
#pragma once

#include "api/roles.hpp"
#include "api/schema.hpp"

namespace davit::api {

inline constexpr std::string_view ttft_annotation = "davit.dev/ttft-target";
inline constexpr std::string_view token_gap_annotation = "davit.dev/token-gap-target";
inline constexpr std::string_view priority_annotation = "davit.dev/priority";
inline constexpr std::string_view idle_annotation = "davit.dev/idle-timeout";
inline constexpr std::string_view down_delay_annotation = "davit.dev/scale-down-delay";
// Written by the autoscaler on a VariantAutoscaling: the labels of its target's pods, as JSON.
inline constexpr std::string_view pod_labels_annotation = "davit.dev/pod-labels";

// The condition on an endpoint that says who sets its replica count.
inline constexpr std::string_view autoscaling_condition = "Autoscaling";

// For a split model that condition has a part for each role that it speaks for, which begins a line with this.
// Prefill's comes first.
std::string autoscaling_heading(Role role);
// Whether it speaks for a role, whose count is then not the spec's to set.
bool is_autoscaled(const Condition& autoscaling, Role role);

struct Trigger {
  enum class Source : std::uint8_t { prometheus, cloudwatch };

  Source source = Source::prometheus;
  std::string name;
  double target = 0;
  double activation = 0;
  bool is_average = true;
  bool is_cached = true;
  // A tenant of the Prometheus server, or the CloudWatch metric's namespace.
  std::string ns;

  std::string address;
  std::string query;
  std::vector<std::pair<std::string, std::string>> headers;

  std::string metric;
  StringMap dimensions;
  std::string statistic;
  Duration period{};
  Duration window{};
  // The value when there is no data.
  double when_empty = 0;

  // Why it cannot be used; empty if it can.
  std::string problem;

  bool operator==(const Trigger&) const = default;
};

struct AutoScaling {
  int min_replicas = 1;
  int max_replicas = 5;
  Duration polling = 30s;
  Duration cooldown = 5min;
  Duration initial_cooldown = 5min;
  Duration up_delay = 0s;
  Duration down_delay = 5min;
  std::vector<Trigger> triggers;

  bool operator==(const AutoScaling&) const = default;
};

AutoScaling read_auto_scaling(const Json& spec);

struct ScalingSettings {
  Duration first_token_target = 2s;
  // For the mean time between two tokens of an answer.
  Duration token_gap_target = 50ms;
  // Higher takes GPUs from lower.
  int priority = 0;
  // These two are for variants, which have no fields for them.
  Duration idle_timeout = 10min;
  Duration down_delay = 5min;
};

Result<ScalingSettings> read_scaling_settings(const Json& object);

struct ScaleTargetRef {
  // Empty for Kubernetes' own workloads.
  std::string api_version;
  std::string kind;
  ObjectKey key;

  // The same for an endpoint and its Deployment.
  [[nodiscard]] std::string identity() const;
};

void check_variant(const Json& object, Problems& problems);

}  // namespace davit::api
