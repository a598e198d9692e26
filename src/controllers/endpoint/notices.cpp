#include "controllers/endpoint/notices.hpp"

#include "api/exposure.hpp"
#include "api/pod.hpp"
#include "controllers/endpoint/delivery.hpp"
#include "controllers/endpoint/kv_cache.hpp"
#include "controllers/endpoint/placement.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "engines/flags.hpp"

namespace davit::controllers::endpoint {
namespace {

const Options::Inapplicable beyond_this_version{
    {"spec.pdSpec", "spec.dynamoSpec", "spec.inferenceGateway", "spec.modelCacheConfig"},
    "this version of Davit does not act on it"};
const Options::Inapplicable for_sidecars{
    {"spec.metricsCollectorResources", "spec.metricsSidecarResources", "spec.s3UploaderResources"},
    "Davit runs no sidecars"};

using IdleFields = std::vector<api::IdleField>;

void add_idle_source_fields(const Inputs& inputs, IdleFields& idle) {
  const api::ModelSource& source = inputs.endpoint.source;
  if (!engine_downloads(inputs)) return;
  const char* reason = "the engine downloads the model itself; point it at $(MODEL_PATH)";
  if (!source.commit.empty() && !to_text(inputs.spec("worker")).contains(source.commit)) {
    idle.push_back({"spec.modelSourceConfig.huggingFaceModel.commitSHA", reason});
  }
  if (!source.location.empty()) idle.push_back({"spec.modelSourceConfig.modelLocation", reason});
}

bool has_cache_events(const Inputs& inputs) {
  const Json pod = render_pod_template(inputs);
  return inputs.endpoint.routing.events_port != 0 &&
         engines::publishes_cache_events(
             command_line_of(find_item(list_at(pod, "spec.containers"), "name", inputs.endpoint.key.name)));
}

void add_idle_engine_fields(const Inputs& inputs, IdleFields& idle) {
  if (!inputs.options.has_nodes && !inputs.settings.gpu_memory.empty()) {
    const std::string worker = to_text(at(render_pod_template(inputs), "spec.containers"));
    if (engines::may_take_whole_gpu(worker) && !worker.contains(api::gpu_fraction_variable)) {
      idle.push_back({std::string(api::gpu_memory_annotation),
                      fmt::format("the engine is started through another program, so pass it $({}) yourself",
                                  api::gpu_fraction_variable)});
    }
  }
  if (inputs.endpoint.routing.strategy == "kvaware" && !has_cache_events(inputs)) {
    idle.push_back({"spec.intelligentRoutingSpec.routingStrategy",
                    "the engine is not known to publish cache events, without which kvaware works as prefixaware; give "
                    "vLLM or SGLang --kv-events-config"});
  }
}

// Fields that another field switches off or replaces. A default is not told from what the user wrote, so it is let be.
void add_overruled_fields(const Json& object, IdleFields& idle) {
  const Json& spec = at(object, "spec");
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

  add(!api::read_exposure(object).secret.empty(), "tlsConfig.customCertificateConfig.acmArn",
      fmt::format("{} takes its place", api::tls_secret_annotation));
  add(flag_at(spec, "dataCapture.sagemakerEndpoint.enabled") && text_at(spec, "endpointName").empty(),
      "dataCapture.sagemakerEndpoint", "it records calls to an endpointName, and there is none");
  add(text_at(spec, "worker.modelInvocationPort.name") == "grpc", "worker.modelInvocationPort.name",
      "the gateway speaks HTTP, so gRPC callers must use the Service");
}

IdleFields find_idle_fields(const Json& object, const Options& options, const Result<Inputs>& inputs) {
  IdleFields idle;
  if (inputs) add_idle_source_fields(*inputs, idle);
  std::vector<Options::Inapplicable> groups = options.inapplicable;
  groups.insert(groups.end(), options.unenforced.begin(), options.unenforced.end());
  groups.insert(groups.end(), {beyond_this_version, for_sidecars});
  for (const Options::Inapplicable& group : groups) {
    for (const std::string& path : group.paths) {
      if (!at(object, path).empty()) idle.push_back({path, group.reason});
    }
  }
  if (options.has_nodes && !annotation_of(object, api::gpu_memory_annotation).empty()) {
    idle.push_back({std::string(api::gpu_memory_annotation),
                    "on a cluster, GPUs are shared through the device plugin's own resources"});
  }
  if (inputs) add_idle_engine_fields(*inputs, idle);
  add_overruled_fields(object, idle);
  return idle;
}

// Fields with one reason share a line.
Condition fields_in_effect(const IdleFields& idle) {
  if (idle.empty()) return {"FieldsInEffect", true, "AllInEffect", "every field takes effect"};
  std::string text;
  for (size_t i = 0; i < idle.size(); ++i) {
    const bool is_last = i + 1 == idle.size();
    const bool ends_line = is_last || idle[i + 1].reason != idle[i].reason;
    text += idle[i].path + (ends_line ? fmt::format(": {}{}", idle[i].reason, is_last ? "" : "\n") : ", ");
  }
  return {"FieldsInEffect", false, "SomeWithoutEffect", text};
}

// The holder is not named, since it may be another tenant's.
Condition names_claimed(const Json& object, const std::vector<kube::Object>& rivals) {
  const std::string& model = text_at(object, "spec.modelName");
  const std::string& name = text_at(object, "spec.endpointName");
  const Json* first_with_model = &object;
  bool name_taken = false;
  for (const kube::Object& rival : rivals) {
    if (text_at(*rival, "spec.modelName") == model && is_older(*rival, *first_with_model)) {
      first_with_model = rival.get();
    }
    name_taken =
        name_taken || (!name.empty() && text_at(*rival, "spec.endpointName") == name && is_older(*rival, object));
  }
  const std::string own_path = fmt::format("/namespaces/{}/endpoints/{}/", namespace_of(object), name_of(object));
  if (name_taken) {
    return {"NamesClaimed", false, std::string(name_taken_reason),
            fmt::format("an older endpoint is called {}; rename this one, or call it below {}", name, own_path)};
  }
  if (namespace_of(*first_with_model) != namespace_of(object)) {
    return {"NamesClaimed", false, "ModelNameTaken",
            fmt::format("another namespace served the model {} first; reach this one with a key for this namespace "
                        "only, or below {}",
                        model, own_path)};
  }
  return {"NamesClaimed", true, "Claimed", fmt::format("requests for the model {} come here", model)};
}

std::optional<Condition> model_pinned(const Json& object, const Memo& memo) {
  const api::ModelSource source = api::read_endpoint(object).source;
  if (source.type != api::ModelSource::Type::hugging_face || !source.commit.empty() || memo.origin != source.origin) {
    return std::nullopt;
  }
  if (const std::string& commit = text_at(memo.looked_up, "commit"); !commit.empty()) {
    return Condition{"ModelPinned", true, "Resolved", "all replicas run commit " + commit};
  }
  return Condition{"ModelPinned", false, "LeftToPods",
                   fmt::format("each replica asks the hub for the newest commit, because {}; set commitSHA to pin one",
                               text_at(memo.looked_up, "unpinned"))};
}

std::optional<Condition> model_cached(const Memo& memo) {
  const std::string& name = label_of(memo.wanted, api::cache_label);
  if (name.empty()) return std::nullopt;
  const bool is_own = !label_of(memo.wanted, api::cache_namespace_label).empty();
  return Condition{
      "ModelCached", true, "Mounted",
      fmt::format("replicas mount the {} {}", is_own ? "LocalModelNamespaceCache" : "LocalModelCache", name)};
}

std::optional<Condition> instance_type_available(const Json& object, const Observed& observed) {
  const Strings types = api::read_endpoint(object).instance_types;
  for (const kube::Object& pod : observed.pods) {
    const auto obstacle = api::obstacle_of(*pod);
    if (types.empty() || !obstacle || !obstacle->message.contains("node affinity") ||
        obstacle->message.contains("Insufficient")) {
      continue;
    }
    return Condition{
        "InstanceTypeAvailable", false, "NoMatchingNode",
        fmt::format("no free node has {} set to {}; add one, or have an administrator map the type to node "
                    "labels in the chart's instanceTypes",
                    instance_type_label, join(types, " or "))};
  }
  return std::nullopt;
}

}  // namespace

std::vector<api::IdleField> idle_fields_of(const Json& object, const Options& options) {
  const Result<Inputs> inputs = read_inputs(object, options);
  IdleFields idle = find_idle_fields(object, options, inputs);
  // On a server, this has a condition of its own.
  if (const auto tiers = inputs ? plan_kv_cache(*inputs).condition : std::nullopt; tiers && !tiers->holds) {
    idle.push_back({"spec.kvCacheSpec", tiers->message});
  }
  return idle;
}

std::vector<Condition> collect_notices(const Json& object, const Options& options, const Attempt& attempt,
                                       const Observed& observed, const std::vector<kube::Object>& rivals) {
  const Result<Inputs> inputs = read_inputs(object, options);
  std::vector notices{fields_in_effect(find_idle_fields(object, options, inputs)), names_claimed(object, rivals)};
  for (const auto& notice :
       {model_pinned(object, attempt.memo), model_cached(attempt.memo), instance_type_available(object, observed),
        inputs ? plan_kv_cache(*inputs).condition : std::nullopt}) {
    if (notice) notices.push_back(*notice);
  }
  return notices;
}

}  // namespace davit::controllers::endpoint
