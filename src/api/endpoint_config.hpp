// A whole InferenceEndpointConfig, as its controllers see it. Endpoint is the part that gateways need too.
#pragma once

#include "api/endpoint.hpp"
#include "api/exposure.hpp"
#include "api/object_meta.hpp"
#include "api/pd_spec.hpp"
#include "api/worker_spec.hpp"

namespace davit::api {

struct Tag {
  std::string name;
  std::string value;
};

std::vector<Tag> read_tags(const Json& object);

// What is brought to nodes ahead of the replicas.
struct ModelCacheConfig {
  bool caches_weights = false;
  // Empty unless it is given.
  std::string host_path;
  bool caches_image = false;
};

struct EndpointStatus {
  std::string state;
  std::int64_t observed_generation = 0;
  Conditions conditions;
  std::optional<CertificateStatus> tls_certificate;
  std::optional<DnsStatus> dns_status;
};

struct EndpointConfig {
  ObjectMeta metadata;
  Endpoint endpoint;
  WorkerSpec worker;
  KubernetesSpec kubernetes;
  std::optional<KvCacheSpec> kv_cache;
  std::optional<PdSpec> roles;
  ModelCacheConfig model_cache;
  Json node_affinity;
  std::vector<Tag> tags;
  bool has_auto_scaling_spec = false;
  Exposure exposure;
  EndpointStatus status;
  // What all this was read from, to be validated, hashed and written back.
  Json object;

  // Takes any object that passed the schema.
  static EndpointConfig read(Json object);

  // Parts of the object as they were written, to be hashed, searched or compared whole.
  [[nodiscard]] const Json& worker_json() const;
  [[nodiscard]] const Json& source_json() const;
  [[nodiscard]] const Json& fsx_storage_json() const;
  [[nodiscard]] const Json& status_json() const;
  [[nodiscard]] const Json& deployment_status_json() const;
  // The sections of the spec that shape its pods, by name.
  [[nodiscard]] Json pod_sections() const;
};

}  // namespace davit::api
