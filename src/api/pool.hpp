// An InferencePool of any of its four forms, as one type.
#pragma once

#include "api/endpoint.hpp"
#include "api/pod.hpp"
#include "api/schema.hpp"

namespace davit::api {

inline constexpr std::string_view pool_group = "inference.networking.k8s.io";
inline constexpr std::string_view old_pool_group = "inference.networking.x-k8s.io";

inline constexpr std::string_view strategy_annotation = "davit.dev/routing-strategy";
inline constexpr std::string_view metrics_port_annotation = "davit.dev/metrics-port";
inline constexpr std::string_view metrics_path_annotation = "davit.dev/metrics-path";
inline constexpr std::string_view threshold_annotation = "davit.dev/routing-threshold";
// On the Service that a pool of the first form stands for.
inline constexpr std::string_view pool_service_label = "davit.dev/pool-service";

struct PickerReference {
  std::string group;
  std::string kind;
  std::string name;
  // Zero if it is not given.
  std::int64_t port = 0;
  bool fails_open = false;

  [[nodiscard]] bool is_service() const { return group.empty() && kind == "Service"; }
};

struct InferencePool {
  // The first two share a version, and are told apart by their fields.
  enum class Form : std::uint8_t { server_pool, alpha, v1 };

  ObjectMeta metadata;
  Form form = Form::v1;
  std::string group;
  // Empty if it selects nothing, which `fault` then explains.
  StringMap selector;
  // Empty if each pod's own first port is meant.
  std::vector<std::uint16_t> ports;
  std::optional<PickerReference> picker;
  bool speaks_h2c = false;
  RoutingSettings routing;
  // It counts only while its pods have roles.
  Split split;
  // The port is zero for each replica's own.
  MetricsSettings metrics;
  // Why it cannot serve, whatever its pods do.
  std::optional<Condition> fault;

  // What it was read from, for writing back with a status that has other controllers' entries too.
  Json object;

  // Takes any object that passed some version's schema.
  static InferencePool read(const Json& object);

  // Those on which `pod` serves.
  [[nodiscard]] std::vector<std::uint16_t> ports_of(const Pod& pod) const;
};

// The rules that no schema states. The CRDs repeat in CEL those that do not concern annotations.
void check_pool(const Json& object, Problems& problems);

}  // namespace davit::api
