// An InferenceEndpointConfig as typed values, and the names by which its pods are found.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/adapters.hpp"
#include "api/capture.hpp"
#include "api/child_names.hpp"
#include "api/object_meta.hpp"
#include "api/roles.hpp"
#include "api/routing_settings.hpp"
#include "api/security_context.hpp"
#include "api/worker_spec.hpp"

namespace davit::api {

// HyperPod's clients find an endpoint's pods by these two labels.
inline constexpr std::string_view endpoint_label = "app";
inline constexpr std::string_view service_label = "deploying-service";
inline constexpr std::string_view service_label_value = "hyperpod-inference";
inline constexpr std::string_view endpoint_children_selector = "deploying-service=hyperpod-inference";
// On the children of an endpoint whose name is too long for the label.
inline constexpr std::string_view endpoint_name_annotation = "davit.dev/endpoint";

inline ObjectKey deployment_of(const ObjectKey& endpoint) { return {endpoint.ns, deployment_name_for(endpoint.name)}; }
// The name of the endpoint that a pod or another child belongs to.
const std::string& endpoint_name_of(const ObjectMeta& child);
// Drops every other annotation, to save memory.
void keep_endpoint_name(ObjectMeta& child);

// The field manager that alone writes replica counts.
inline constexpr std::string_view scale_manager = "davit-replicas";

inline constexpr std::string_view gpu_resource = "nvidia.com/gpu";
// On an endpoint or a pod: how much of one GPU's memory each replica needs, so that several can share it.
inline constexpr std::string_view gpu_memory_annotation = "davit.dev/gpu-memory";
// Tells a replica that shares a GPU what part of its memory that is.
inline constexpr std::string_view gpu_fraction_variable = "GPU_MEMORY_FRACTION";
// On an endpoint or a pod: for how long its engine keeps its process on one machine, once the model sleeps.
inline constexpr std::string_view warm_sleep_annotation = "davit.dev/warm-sleep";
inline constexpr std::string_view grace_annotation = "davit.dev/grace-period";
inline constexpr std::string_view mounts_annotation = "davit.dev/worker-mounts";
inline constexpr std::string_view pull_secrets_annotation = "davit.dev/image-pull-secrets";
inline constexpr std::string_view credentials_annotation = "davit.dev/source-credentials";
inline constexpr std::string_view stall_annotation = "davit.dev/stall-timeout";
inline constexpr std::string_view runtime_class_annotation = "davit.dev/runtime-class";
inline constexpr std::string_view compile_cache_annotation = "davit.dev/compile-cache";
inline constexpr std::string_view nodes_annotation = "davit.dev/nodes-per-replica";
// Those that shape an endpoint's pods.
inline constexpr std::array pod_annotations{gpu_memory_annotation,
                                            grace_annotation,
                                            mounts_annotation,
                                            pull_secrets_annotation,
                                            credentials_annotation,
                                            events_port_annotation,
                                            replay_port_annotation,
                                            runtime_class_annotation,
                                            security_context_annotation,
                                            pod_security_context_annotation,
                                            warm_sleep_annotation,
                                            compile_cache_annotation,
                                            nodes_annotation};

inline constexpr std::string_view shm_volume = "shm";
inline constexpr std::string_view ram_volume = "model-weights-copy";
inline constexpr std::string_view store_volume = "davit-store";
inline constexpr std::string_view tiered_volume = "davit-tiered-storage";
inline constexpr std::string_view compile_cache_volume = "davit-compile-cache";
inline constexpr std::array reserved_volumes{shm_volume,    ram_volume,           store_volume,
                                             tiered_volume, compile_cache_volume, adapters_volume};

struct SecretKeySelector {
  std::string name;
  std::string key;
  std::optional<bool> optional;

  [[nodiscard]] Json json() const;

  bool operator==(const SecretKeySelector&) const = default;
};

struct ModelSource {
  enum class Type : std::uint8_t { hugging_face, s3, fsx, volume };

  Type type = Type::volume;
  // The hub repository, the bucket or the file system's id.
  std::string origin;
  // Inside the origin, with no slash at either end.
  std::string location;
  bool prefetch = false;

  std::string commit;
  std::optional<SecretKeySelector> token;
  std::string region;
  std::string dns_name;
  std::string mount_name;

  bool operator==(const ModelSource&) const = default;
};

struct RequestLimits {
  // Per replica. Zero is no limit.
  std::uint32_t concurrency = 0;
  std::uint32_t queue = 0;
  int overflow_status = 429;

  bool operator==(const RequestLimits&) const = default;
};

struct MetricsSettings {
  bool enabled = true;
  std::int64_t interval_seconds = 15;
  std::string path;
  std::uint16_t port = 0;

  bool operator==(const MetricsSettings&) const = default;
};

struct Endpoint {
  ObjectKey key;
  WallTime created;
  std::string model;
  std::string model_version;
  // Empty when it has no /endpoints/NAME route.
  std::string endpoint_name;
  // Both begin with a slash.
  std::string invocation_path;
  std::string health_path;
  std::uint16_t port = 0;
  std::string volume;
  std::string mount_path;
  std::int64_t replicas = 1;
  std::int64_t initial_replicas = 1;
  std::int64_t deadline_seconds = 0;
  // Most preferred first.
  Strings instance_types;
  RoutingSettings routing;
  Duration first_token_target = 2s;
  Duration token_gap_target = 50ms;
  // Empty without a pdSpec.
  std::optional<Split> split;
  std::optional<Duration> idle_timeout;
  ModelSource source;
  RequestLimits limits;
  MetricsSettings metrics;
  std::optional<Capture> capture;
  AdapterList adapters;

  bool operator==(const Endpoint&) const = default;
};

// Takes any object that passed the schema.
Endpoint read_endpoint(const Json& object);

// SageMaker's formats have places for an account and for a variant of an endpoint.
inline constexpr std::string_view local_account = "000000000000";
inline constexpr std::string_view only_variant = "AllTraffic";
// Shaped like SageMaker's, for its clients to parse, in a partition that Amazon does not have. `kind` is such as
// "endpoint".
std::string local_arn(std::string_view kind, std::string_view name);

// Reasons on conditions that tell the gateway whether a replica is on its way.
inline constexpr std::string_view scaled_to_zero_reason = "ScaledToZero";
inline constexpr std::string_view foreign_autoscaler_reason = "LeftToAnother";
inline constexpr std::string_view restoring_reason = "Restoring";
inline constexpr std::string_view disk_full_reason = "DiskFull";
inline constexpr std::string_view exceeded_quota_reason = "ExceededQuota";

// Why no replica will become ready unless someone acts; empty while waiting for one makes sense.
std::string outage_of(const Json& object);

// What an endpoint's davit.dev/ annotations add to its pods.
struct PodSettings {
  std::int64_t grace_seconds = 300;
  // How many pods, each on a node of its own, make up one replica.
  std::int64_t nodes = 1;
  // Zero is never.
  Duration stall_timeout = 5min;
  std::vector<VolumeMount> mounts;
  Strings pull_secrets;
  // A Secret whose keys become the download's environment.
  std::string credentials_secret;
  std::string gpu_memory;
  std::string runtime_class;
  // Empty leaves it to what the engine is.
  std::optional<bool> keeps_compile_cache;
  // Objects, which may be empty.
  Json security_context;
  Json pod_security_context;
};

Result<PodSettings> read_pod_settings(const Json& object);

}  // namespace davit::api
