#include "api/ignored_fields.hpp"

#include "api/exposure.hpp"
#include "api/pd_spec.hpp"

namespace davit::api {
namespace {

class IgnoredFieldFinder {
 public:
  explicit IgnoredFieldFinder(const Json& object) : object_(object) {}

  // Those of the fields below `parent` that are given.
  void add(std::string_view parent, std::initializer_list<std::string_view> fields, std::string_view reason) {
    for (const std::string_view field : fields) {
      std::string path = fmt::format("{}.{}", parent, field);
      if (!at(object_, path).empty()) found_.push_back({std::move(path), std::string(reason)});
    }
  }

  void add_storage_container() {
    if (text_at(object_, "spec.workloadType") != "localModelDownloadJob") {
      return add("spec", {"container", "supportedUriFormats"}, "only the workloadType localModelDownloadJob is used");
    }
    for (const auto& [name, value] : members_at(object_, "spec.container")) {
      if (name != "env" && name != "name") {
        add("spec.container", {name}, "agents fetch the files, and take only its env");
      }
    }
  }

  void add_pod_on_one_machine(std::string_view spec) {
    add(spec,
        {"affinity", "nodeName", "nodeSelector", "priorityClassName", "schedulerName", "tolerations",
         "topologySpreadConstraints"},
        "one machine has no nodes to choose from");
    add(spec,
        {"dnsConfig", "hostAliases", "hostIPC", "hostNetwork", "hostPID", "resourceClaims", "runtimeClassName",
         "securityContext", "serviceAccountName"},
        "it needs a cluster");
  }

  std::vector<IgnoredField> take() && { return std::move(found_); }

 private:
  const Json& object_;
  std::vector<IgnoredField> found_;
};

}  // namespace

std::vector<IgnoredField> ignored_fields_of(const Kind& kind, const Json& object, bool has_nodes) {
  IgnoredFieldFinder finder(object);
  if (kind.name == "ClusterStorageContainer") finder.add_storage_container();
  if (kind.name == "InstanceType" && text_at(object, "spec.generalGroup") != "generic") {
    finder.add("spec", {"generalGroup"}, "Davit does not tell CPUs apart");
  }
  if (has_nodes) return std::move(finder).take();
  if (kind.name == "InferencePool") {
    finder.add("spec", {"endpointPickerRef.failureMode", "extensionRef.failureMode"},
               "only an HTTPRoute asks the picker, and that needs a cluster");
  }
  if (kind.name == "Pod") finder.add_pod_on_one_machine("spec");
  if (kind.name == "Deployment") finder.add_pod_on_one_machine("spec.template.spec");
  if (kind.name == "LocalModelNodeGroup") {
    finder.add("spec", {"persistentVolumeSpec", "persistentVolumeClaimSpec"}, "the data folder holds the copies");
  }
  return std::move(finder).take();
}

std::vector<IgnoredField> overruled_fields_of(const Json& endpoint) {
  std::vector<IgnoredField> idle;
  const Json& spec = at(endpoint, "spec");
  const auto add = [&](bool is_overruled, std::string_view path, std::string reason) {
    if (is_overruled && !at(spec, path).empty()) idle.push_back({fmt::format("spec.{}", path), std::move(reason)});
  };
  const std::string& type = text_at(spec, "modelSourceConfig.modelSourceType");
  add(type != "huggingface", "modelSourceConfig.huggingFaceModel", "the modelSourceType is " + type);
  add(type != "s3", "modelSourceConfig.s3Storage", "the modelSourceType is " + type);
  add(type != "fsx", "modelSourceConfig.fsxStorage", "the modelSourceType is " + type);

  const bool is_intelligent = flag_at(spec, "intelligentRoutingSpec.enabled");
  add(!is_intelligent && text_at(spec, "intelligentRoutingSpec.routingStrategy") != "prefixaware",
      "intelligentRoutingSpec.routingStrategy", "intelligentRoutingSpec.enabled is not true");
  add(is_intelligent && text_at(spec, "loadBalancer.routingAlgorithm") == "round_robin",
      "loadBalancer.routingAlgorithm", "intelligentRoutingSpec takes its place");
  add(!flag_at(spec, "kvCacheSpec.enableL2Cache"), "kvCacheSpec.l2CacheSpec", "enableL2Cache is not true");
  add(!flag_at(spec, "modelCacheConfig.weightsCache.enabled"), "modelCacheConfig.weightsCache.hostPath",
      "weightsCache.enabled is not true");

  const std::optional<PdSpec> roles = PdSpec::read(spec);
  add(!roles, "pdSpec", "it needs both prefillSpec and decodingSpec");
  if (roles) {
    const std::int64_t replicas = integer_at(spec, "replicas", 1);
    const char* reason = "each role of pdSpec has its own";
    add(replicas != 1 && replicas != roles->decode.replicas, "replicas", reason);
    add(true, "InitialReplicaCount", reason);
    add(roles->prefill.resources && roles->decode.resources, "worker.resources", reason);
    add(at(spec, "pdSpec.autoScalingSpec.decodingAutoScaling").is_object(), "autoScalingSpec",
        "pdSpec.autoScalingSpec.decodingAutoScaling takes its place");
  }

  add(!read_exposure(endpoint).secret.empty(), "tlsConfig.customCertificateConfig.acmArn",
      fmt::format("{} takes its place", tls_secret_annotation));
  add(flag_at(spec, "dataCapture.sagemakerEndpoint.enabled") && text_at(spec, "endpointName").empty(),
      "dataCapture.sagemakerEndpoint", "it records calls to an endpointName, and there is none");
  add(text_at(spec, "worker.modelInvocationPort.name") == "grpc", "worker.modelInvocationPort.name",
      "the gateway speaks HTTP, so gRPC callers must use the Service");
  return idle;
}

}  // namespace davit::api
