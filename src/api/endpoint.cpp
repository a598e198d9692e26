#include "api/endpoint.hpp"

#include "api/annotations.hpp"
#include "api/autoscaling.hpp"
#include "api/group.hpp"
#include "api/pd_spec.hpp"
#include "base/pattern.hpp"
#include "base/quantity.hpp"

namespace davit::api {
namespace {

std::string without_slashes(std::string_view path) {
  while (path.starts_with('/')) path.remove_prefix(1);
  while (path.ends_with('/')) path.remove_suffix(1);
  return std::string(path);
}

std::string with_one_leading_slash(std::string_view path) {
  while (path.starts_with('/')) path.remove_prefix(1);
  return fmt::format("/{}", path);
}

std::optional<SecretKeySelector> read_secret_key(const Json& given) {
  if (given.is_null()) return std::nullopt;
  SecretKeySelector selector{.name = text_at(given, "name"), .key = text_at(given, "key")};
  if (given.contains("optional")) selector.optional = flag_at(given, "optional");
  return selector;
}

ModelSource read_source(const Json& config) {
  ModelSource source{.location = without_slashes(text_at(config, "modelLocation")),
                     .prefetch = flag_at(config, "prefetchEnabled")};
  const std::string& type = text_at(config, "modelSourceType");
  if (type == "huggingface") {
    source.type = ModelSource::Type::hugging_face;
    source.origin = text_at(config, "huggingFaceModel.modelId");
    source.commit = text_at(config, "huggingFaceModel.commitSHA");
    source.token = read_secret_key(at(config, "huggingFaceModel.tokenSecretRef"));
  } else if (type == "s3") {
    source.type = ModelSource::Type::s3;
    source.origin = text_at(config, "s3Storage.bucketName");
    source.region = text_at(config, "s3Storage.region");
  } else if (type == "fsx") {
    source.type = ModelSource::Type::fsx;
    source.origin = text_at(config, "fsxStorage.fileSystemId");
    source.dns_name = text_at(config, "fsxStorage.dnsName");
    source.mount_name = text_at(config, "fsxStorage.mountName");
  }
  return source;
}

RoutingSettings read_routing(const Json& object) {
  const Json& spec = at(object, "spec");
  RoutingSettings routing = read_routing_annotations(object).value_or(RoutingSettings());
  routing.strategy = flag_at(spec, "intelligentRoutingSpec.enabled")
                         ? text_at_or(spec, "intelligentRoutingSpec.routingStrategy", "prefixaware")
                         : text_at_or(spec, "loadBalancer.routingAlgorithm", "least_outstanding_requests");
  const Json& variable = find_item(list_at(spec, "worker.environmentVariables"), "name", "SESSION_KEY");
  routing.session_key = text_at_or(variable, "value", routing.session_key);
  return routing;
}

// "VOLUME:PATH" or "VOLUME:PATH:ro".
Result<VolumeMount> parse_mount(std::string_view text) {
  const auto [volume, rest] = cut(text, ':');
  const auto [path, option] = cut(rest, ':');
  if (volume.empty() || !path.starts_with('/') || !(option.empty() || option == "ro")) {
    return fail(Code::invalid, "{} holds \"{}\"", mounts_annotation, text)
        .next_step("write VOLUME:/PATH or VOLUME:/PATH:ro, with commas between several");
  }
  return VolumeMount{.name = std::string(volume), .mount_path = std::string(path), .read_only = option == "ro"};
}

}  // namespace

const std::string& endpoint_name_of(const ObjectMeta& child) {
  const std::string& whole = child.annotation(endpoint_name_annotation);
  return whole.empty() ? child.label(endpoint_label) : whole;
}

void keep_endpoint_name(ObjectMeta& child) {
  std::erase_if(child.annotations, [](const auto& entry) { return entry.first != endpoint_name_annotation; });
}

Json SecretKeySelector::json() const {
  Json selector{{"name", name}, {"key", key}};
  if (optional) selector["optional"] = *optional;
  return selector;
}

Endpoint read_endpoint(const Json& object) {
  const Json& spec = at(object, "spec");
  const Json& limits = at(spec, "worker.requestLimits");
  const auto port = static_cast<std::uint16_t>(integer_at(spec, "worker.modelInvocationPort.containerPort"));
  const ScalingSettings targets = read_scaling_settings(object).value_or(ScalingSettings());
  Endpoint endpoint{
      .key = key_of(object),
      .created = parse_time(text_at(object, "metadata.creationTimestamp")).value_or(WallTime()),
      .model = text_at(spec, "modelName"),
      .model_version = text_at(spec, "modelVersion"),
      .endpoint_name = text_at(spec, "endpointName"),
      .invocation_path = with_one_leading_slash(text_at_or(spec, "invocationEndpoint", "invocations")),
      .health_path = text_at_or(spec, "loadBalancer.healthCheckPath", "/ping"),
      .port = port,
      .volume = text_at(spec, "worker.modelVolumeMount.name"),
      .mount_path = text_at_or(spec, "worker.modelVolumeMount.mountPath", "/opt/ml/model"),
      .replicas = integer_at(spec, "replicas", 1),
      .initial_replicas = integer_at(spec, "InitialReplicaCount", integer_at(spec, "replicas", 1)),
      .deadline_seconds = integer_at(spec, "maxDeployTimeInSeconds", 3600),
      .instance_types = strings_at(spec, "instanceTypes"),
      .routing = read_routing(object),
      .first_token_target = targets.first_token_target,
      .token_gap_target = targets.token_gap_target,
      .split = read_split(spec),
      .source = read_source(at(spec, "modelSourceConfig")),
      .limits = {.concurrency = static_cast<std::uint32_t>(integer_at(limits, "maxConcurrentRequests")),
                 .queue = static_cast<std::uint32_t>(integer_at(limits, "maxQueueSize")),
                 .overflow_status = static_cast<int>(integer_at(limits, "overflowStatusCode", 429))},
      .metrics = {.enabled = flag_at(spec, "metrics.enabled", true),
                  .interval_seconds = integer_at(spec, "metrics.metricsScrapeIntervalSeconds", 15),
                  .path = text_at_or(spec, "metrics.modelMetrics.path", "/metrics"),
                  .port = static_cast<std::uint16_t>(integer_at(spec, "metrics.modelMetrics.port", port))},
      .capture = read_capture(spec)};
  if (const std::string& type = text_at(spec, "instanceType"); !type.empty()) endpoint.instance_types = {type};
  if (const auto idle = integer_at(spec, "loadBalancer.idleTimeoutSeconds"); idle > 0) {
    endpoint.idle_timeout = idle * 1s;
  }
  endpoint.adapters = AdapterList::read(object);
  return endpoint;
}

std::string local_arn(std::string_view kind, std::string_view name) {
  return fmt::format("arn:aws-local:sagemaker:davit:{}:{}/{}", local_account, kind, lowercase(name));
}

std::string outage_of(const Json& object) {
  if (is_deleting(object)) return "it is being deleted";
  if (integer_at(object, "status.observedGeneration") != integer_at(object, "metadata.generation")) return {};
  const std::string& reason = text_at(condition_of(object, "Ready"), "reason");
  const Json& autoscaling = condition_of(object, autoscaling_condition);
  const Json& bounds = auto_scaling_of(at(object, "spec"), Role::decode);
  const bool wakes =
      autoscaling.is_null() ? bounds.is_object() : text_at(autoscaling, "reason") != foreign_autoscaler_reason;
  const bool may_grow = wakes && integer_at(bounds, "maxReplicaCount", 1) > 0;
  if (reason == scaled_to_zero_reason) return may_grow ? "" : "it is scaled to zero";
  if (reason == disk_full_reason) return "the disk that holds Davit's data folder is full";
  // A quota has room again once another pod has gone, such as the replica's own predecessor.
  const bool may_recover = reason == restoring_reason || reason == exceeded_quota_reason;
  const bool failed = text_at(object, "status.state") == "DeploymentFailed" && !may_recover;
  return failed ? fmt::format("its deployment failed ({})", reason) : "";
}

Result<PodSettings> read_pod_settings(const Json& object) {
  TRY(read_routing_annotations(object));
  TRY(read_scaling_settings(object));
  PodSettings settings{.credentials_secret = annotation_of(object, credentials_annotation),
                       .gpu_memory = annotation_of(object, gpu_memory_annotation),
                       .runtime_class = annotation_of(object, runtime_class_annotation)};
  settings.security_context = TRY(read_security_context(object, security_context_annotation));
  settings.pod_security_context = TRY(read_security_context(object, pod_security_context_annotation));
  if (!matches_pattern(settings.runtime_class, "^([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?)?$")) {
    return fail(Code::invalid, "{} holds \"{}\"", runtime_class_annotation, shorten(settings.runtime_class, 80))
        .next_step("write the name of a RuntimeClass");
  }
  if (!annotation_of(object, compile_cache_annotation).empty()) {
    settings.keeps_compile_cache = TRY(read_bool_annotation(object, compile_cache_annotation, true));
  }
  settings.grace_seconds = TRY(read_duration_annotation(object, grace_annotation, settings.grace_seconds * 1s)) / 1s;
  settings.nodes = TRY(read_group_size(object));
  settings.stall_timeout = TRY(read_duration_annotation(object, stall_annotation, settings.stall_timeout));
  TRY(read_duration_annotation(object, warm_sleep_annotation, 0s));
  if (!settings.gpu_memory.empty() && parse_quantity(settings.gpu_memory).value_or(0) <= 0) {
    return fail(Code::invalid, "{} holds \"{}\"", gpu_memory_annotation, settings.gpu_memory)
        .next_step("write an amount of memory, such as 10Gi");
  }
  for (const std::string_view mount : split(annotation_of(object, mounts_annotation), ',')) {
    VolumeMount parsed = TRY(parse_mount(trim(mount)));
    settings.mounts.push_back(std::move(parsed));
  }
  for (const std::string_view name : split(annotation_of(object, pull_secrets_annotation), ',')) {
    settings.pull_secrets.emplace_back(trim(name));
  }
  return settings;
}

}  // namespace davit::api
