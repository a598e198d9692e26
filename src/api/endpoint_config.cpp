#include "api/endpoint_config.hpp"

namespace davit::api {
namespace {

template <class Part>
std::optional<Part> read_optional(const Json& part) {
  return part.is_null() ? std::nullopt : std::optional(Part::read(part));
}

}  // namespace

std::vector<Tag> read_tags(const Json& object) {
  std::vector<Tag> tags;
  for (const Json& tag : list_at(object, "spec.tags")) tags.push_back({text_at(tag, "name"), text_at(tag, "value")});
  return tags;
}

EndpointConfig EndpointConfig::read(Json object) {
  const Json& spec = at(object, "spec");
  const Json& status = at(object, "status");
  EndpointConfig config{.metadata = ObjectMeta::read(object),
                        .endpoint = read_endpoint(object),
                        .worker = WorkerSpec::read(at(spec, "worker")),
                        .kubernetes = KubernetesSpec::read(at(spec, "kubernetes")),
                        .kv_cache = read_optional<KvCacheSpec>(at(spec, "kvCacheSpec")),
                        .roles = PdSpec::read(spec),
                        .model_cache = {.caches_weights = flag_at(spec, "modelCacheConfig.weightsCache.enabled"),
                                        .host_path = text_at(spec, "modelCacheConfig.weightsCache.hostPath"),
                                        .caches_image = flag_at(spec, "modelCacheConfig.imageCache.enabled")},
                        .node_affinity = at(spec, "nodeAffinity"),
                        .tags = read_tags(object),
                        .has_auto_scaling_spec = at(spec, "autoScalingSpec").is_object(),
                        .exposure = read_exposure(object),
                        .status = {.state = text_at(status, "state"),
                                   .observed_generation = integer_at(status, "observedGeneration"),
                                   .conditions = Conditions::read(object),
                                   .tls_certificate = read_optional<CertificateStatus>(at(status, "tlsCertificate")),
                                   .dns_status = read_optional<DnsStatus>(at(status, "dnsStatus"))}};
  config.object = std::move(object);
  return config;
}

const Json& EndpointConfig::worker_json() const { return at(object, "spec.worker"); }

const Json& EndpointConfig::source_json() const { return at(object, "spec.modelSourceConfig"); }

const Json& EndpointConfig::fsx_storage_json() const { return at(source_json(), "fsxStorage"); }

const Json& EndpointConfig::status_json() const { return at(object, "status"); }

const Json& EndpointConfig::deployment_status_json() const { return at(status_json(), "deploymentStatus"); }

Json EndpointConfig::pod_sections() const {
  Json sections = Json::object();
  for (const char* name : {"worker", "kubernetes", "modelSourceConfig", "modelVersion", "nodeAffinity", "tags",
                           "metrics", "kvCacheSpec"}) {
    set_unless_empty(sections, name, at(at(object, "spec"), name));
  }
  sections["worker"].erase("requestLimits");
  if (!roles) return sections;
  // Both roles are in it, since engines exchange KV cache safely only with those that they were deployed with.
  for (const char* name : {"prefillSpec", "decodingSpec"}) {
    sections[name] = at(at(object, "spec.pdSpec"), name);
    sections[name].erase("replicas");
  }
  sections["topologySpec"] = {roles->topology.same_zone, roles->topology.zone, roles->topology.placement_group};
  if (roles->prefill.resources && roles->decode.resources) sections["worker"].erase("resources");
  return sections;
}

}  // namespace davit::api
