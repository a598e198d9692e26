#include "controllers/endpoint/advisories.hpp"

#include "api/pod.hpp"
#include "base/pattern.hpp"
#include "controllers/endpoint/caching.hpp"
#include "controllers/endpoint/compile_cache.hpp"
#include "controllers/endpoint/kv_cache.hpp"
#include "controllers/endpoint/placement.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/transfer.hpp"
#include "controllers/endpoint/weights_plan.hpp"
#include "controllers/group/status.hpp"
#include "engines/flags.hpp"

namespace davit::controllers::endpoint {
namespace {

const Options::Inapplicable beyond_this_version{{"spec.dynamoSpec", "spec.inferenceGateway"},
                                                "this version of Davit does not act on it"};
const Options::Inapplicable for_sidecars{
    {"spec.metricsCollectorResources", "spec.metricsSidecarResources", "spec.s3UploaderResources"},
    "Davit runs no sidecars"};

using IgnoredFields = std::vector<api::IgnoredField>;

void add_idle_source_fields(const Inputs& inputs, IgnoredFields& idle) {
  const api::ModelSource& source = inputs.endpoint.source;
  if (!engine_downloads(inputs)) return;
  const char* reason = "the engine downloads the model itself; point it at $(MODEL_PATH)";
  if (!source.commit.empty() && !to_text(inputs.worker_json()).contains(source.commit)) {
    idle.push_back({"spec.modelSourceConfig.huggingFaceModel.commitSHA", reason});
  }
  if (!source.location.empty()) idle.push_back({"spec.modelSourceConfig.modelLocation", reason});
}

void add_idle_cache_fields(const Inputs& inputs, IgnoredFields& idle) {
  const api::ModelCacheConfig& config = inputs.model_cache;
  if (!config.caches_weights) return;
  const std::string& kept_in = inputs.options.agent_path;
  if (const std::string_view reason = why_uncacheable(inputs); !reason.empty()) {
    idle.push_back({"spec.modelCacheConfig.weightsCache", std::string(reason)});
  } else if (!config.host_path.empty() && fs::path(config.host_path) / "" != fs::path(kept_in) / "") {
    idle.push_back(
        {"spec.modelCacheConfig.weightsCache.hostPath",
         fmt::format("copies are kept in {}, which an administrator sets as the chart's cache.path", kept_in)});
  }
}

bool has_cache_events(const Inputs& inputs) {
  const Json pod = render_pod_template(inputs);
  return inputs.endpoint.routing.events_port != 0 &&
         engines::publishes_cache_events(
             command_line_of(find_item(list_at(pod, "spec.containers"), "name", inputs.container_name())));
}

void add_idle_engine_fields(const Inputs& inputs, IgnoredFields& idle) {
  if (!inputs.options.has_nodes && !inputs.settings.gpu_memory.empty()) {
    const std::string worker = to_text(at(render_pod_template(inputs), "spec.containers"));
    if (engines::may_take_whole_gpu(worker) && !worker.contains(api::gpu_fraction_variable)) {
      idle.push_back({std::string(api::gpu_memory_annotation),
                      fmt::format("the engine is started through another program, so pass it $({}) yourself",
                                  api::gpu_fraction_variable)});
    }
  }
  if (!inputs.metadata.annotation(api::warm_sleep_annotation).empty()) {
    const std::string annotation(api::warm_sleep_annotation);
    if (inputs.options.has_nodes) {
      idle.push_back({annotation, "a pod there keeps its GPUs for as long as it runs"});
    } else if (engines::engine_of(command_line_of(inputs.worker)).empty()) {
      idle.push_back({annotation, "it needs a vLLM or SGLang that is the command itself, with no shell around it"});
    }
  }
  if (inputs.endpoint.routing.strategy == "kvaware" && !has_cache_events(inputs)) {
    idle.push_back({"spec.intelligentRoutingSpec.routingStrategy",
                    "the engine is not known to publish cache events, without which kvaware works as prefixaware; give "
                    "vLLM or SGLang --kv-events-config"});
  } else if (inputs.endpoint.routing.strategy == "kvaware" && inputs.options.is_ipv6) {
    idle.push_back({"spec.intelligentRoutingSpec.routingStrategy",
                    "vLLM publishes cache events only over IPv4, and without them kvaware works as prefixaware"});
  }
}

void add_idle_role_arguments(const Inputs& inputs, IgnoredFields& idle) {
  const Strings words = command_line_of(inputs.worker);
  const std::optional<size_t> script = engines::find_script(words);
  if (!inputs.roles || !script || matches_pattern(words[*script], R"(\$\{?[@*\d])")) return;
  const char* reason = "the worker is a script that does not pass \"$@\" on";
  if (!inputs.roles->prefill.args.empty()) idle.push_back({"spec.pdSpec.prefillSpec.args", reason});
  if (!inputs.roles->decode.args.empty()) idle.push_back({"spec.pdSpec.decodingSpec.args", reason});
}

IgnoredFields find_ignored_fields(const Json& object, const Options& options, const Result<Inputs>& inputs) {
  IgnoredFields idle;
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
  for (const std::string_view annotation :
       {api::runtime_class_annotation, api::security_context_annotation, api::pod_security_context_annotation}) {
    if (!options.has_nodes && !annotation_of(object, annotation).empty()) {
      idle.push_back({std::string(annotation), "it needs a cluster"});
    }
  }
  if (inputs) add_idle_cache_fields(*inputs, idle);
  if (inputs) add_idle_engine_fields(*inputs, idle);
  if (inputs) add_idle_role_arguments(*inputs, idle);
  if (inputs && inputs->is_split() && inputs->endpoint.split->threshold > 0 && splits_every_request(*inputs)) {
    idle.push_back({"spec.pdSpec.routingThreshold", "SGLang splits every request"});
  }
  std::ranges::move(api::overruled_fields_of(object), std::back_inserter(idle));
  return idle;
}

// Fields with one reason share a line.
Condition fields_in_effect(const IgnoredFields& idle) {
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
Condition names_claimed(const api::EndpointConfig& config, const EndpointConfigs& name_sharers) {
  const ObjectKey& key = config.metadata.key;
  const std::string& model = config.endpoint.model;
  const std::string& name = config.endpoint.endpoint_name;
  const api::ObjectMeta* first_with_model = &config.metadata;
  bool name_taken = false;
  for (const auto& other : name_sharers) {
    if (other->endpoint.model == model && is_older(other->metadata, *first_with_model)) {
      first_with_model = &other->metadata;
    }
    name_taken = name_taken ||
                 (!name.empty() && other->endpoint.endpoint_name == name && is_older(other->metadata, config.metadata));
  }
  const std::string own_path = fmt::format("/namespaces/{}/endpoints/{}/", key.ns, key.name);
  if (name_taken) {
    return {"NamesClaimed", false, std::string(name_taken_reason),
            fmt::format("an older endpoint is called {}; rename this one, or call it below {}", name, own_path)};
  }
  if (first_with_model->key.ns != key.ns) {
    return {"NamesClaimed", false, "ModelNameTaken",
            fmt::format("another namespace served the model {} first; reach this one with a key for this namespace "
                        "only, or below {}",
                        model, own_path)};
  }
  return {"NamesClaimed", true, "Claimed", fmt::format("requests for the model {} come here", model)};
}

std::optional<Condition> model_pinned(const api::ModelSource& source, const RolloutState& rollout) {
  if (source.type != api::ModelSource::Type::hugging_face || !source.commit.empty() ||
      rollout.origin != source.origin) {
    return std::nullopt;
  }
  if (const std::string& commit = rollout.looked_up.commit; !commit.empty()) {
    return Condition{"ModelPinned", true, "Resolved", "all replicas run commit " + commit};
  }
  return Condition{"ModelPinned", false, "LeftToPods",
                   fmt::format("each replica asks the hub for the newest commit, because {}; set commitSHA to pin one",
                               rollout.looked_up.commit_error)};
}

std::optional<Condition> model_cached(const RolloutState& rollout) {
  const std::string& name = label_of(rollout.wanted, api::cache_label);
  if (name.empty()) return std::nullopt;
  const bool is_own = !label_of(rollout.wanted, api::cache_namespace_label).empty();
  return Condition{
      "ModelCached", true, "Mounted",
      fmt::format("replicas mount the {} {}", is_own ? "LocalModelNamespaceCache" : "LocalModelCache", name)};
}

std::optional<Condition> disk_requested(const RolloutState& rollout) {
  if (rollout.size_error.empty()) return std::nullopt;
  return Condition{"DiskRequested", false, "SizeUnknown",
                   fmt::format("replicas request no disk for the weights, whose size is unknown because {}; set "
                               "worker.resources.requests.{}",
                               rollout.size_error, disk_resource)};
}

bool matches_no_node(const api::Pod& pod) {
  const auto not_ready = api::why_not_ready(pod);
  return not_ready && not_ready->message.contains("node affinity") && !not_ready->message.contains("Insufficient");
}

std::optional<Condition> roles_placed(const std::optional<api::PdSpec>& roles, const Observed& observed) {
  for (const api::PodPtr& pod : observed.pods) {
    if (!roles || !matches_no_node(*pod)) continue;
    const api::Role role = api::role_of(pod->metadata);
    Strings labels;
    for (const auto& [label, value] : labels_required_by(*roles, role)) {
      labels.push_back(concatenate({label, "=", value}));
    }
    if (!roles->topology.zone.empty()) labels.push_back(concatenate({zone_label, "=", roles->topology.zone}));
    if (labels.empty()) continue;
    return Condition{"RolesPlaced", false, "NoMatchingNode",
                     fmt::format("no free node that suits the {} role has {}; label one, or change the pdSpec",
                                 api::name_of_role(role), join(labels, " and "))};
  }
  return std::nullopt;
}

std::optional<Condition> instance_type_available(const Strings& types, const Observed& observed) {
  for (const api::PodPtr& pod : observed.pods) {
    if (types.empty() || !matches_no_node(*pod)) continue;
    return Condition{
        "InstanceTypeAvailable", false, "NoMatchingNode",
        fmt::format("no free node has {} set to {}; add one, or have an administrator map the type to node "
                    "labels in the chart's instanceTypes",
                    instance_type_label, join(types, " or "))};
  }
  return std::nullopt;
}

}  // namespace

std::vector<api::IgnoredField> ignored_fields_of(const Json& object, const Options& options) {
  const Result<Inputs> inputs = read_inputs(object, options);
  IgnoredFields idle = find_ignored_fields(object, options, inputs);
  // On a server, these have conditions of their own.
  if (inputs && inputs->transfer_obstacle) idle.push_back({"spec.pdSpec", inputs->transfer_obstacle->message});
  if (const auto tiers = inputs ? plan_kv_cache(*inputs).condition : std::nullopt; tiers && !tiers->holds) {
    idle.push_back({"spec.kvCacheSpec", tiers->message});
  }
  return idle;
}

std::vector<Condition> collect_advisories(const api::EndpointConfig& config, const Options& options,
                                          const ReconcileResult& result, const Observed& observed,
                                          const EndpointConfigs& name_sharers) {
  const Result<Inputs> inputs = read_inputs(config.object, options);
  std::vector advisories{fields_in_effect(find_ignored_fields(config.object, options, inputs)),
                         names_claimed(config, name_sharers)};
  for (const auto& advisory :
       {model_pinned(config.endpoint.source, result.rollout), model_cached(result.rollout),
        disk_requested(result.rollout), group::groups_placed(observed.pods),
        instance_type_available(config.endpoint.instance_types, observed), roles_placed(config.roles, observed),
        inputs ? transfer_configured(*inputs) : std::nullopt, inputs ? plan_kv_cache(*inputs).condition : std::nullopt,
        inputs ? compile_cached(*inputs, result.rollout) : std::nullopt}) {
    if (advisory) advisories.push_back(*advisory);
  }
  advisories.insert(advisories.end(), result.cache_conditions.begin(), result.cache_conditions.end());
  return advisories;
}

}  // namespace davit::controllers::endpoint
