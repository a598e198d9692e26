#include "controllers/endpoint/pod_template.hpp"

#include <algorithm>
#include <cmath>

#include "api/engine_access.hpp"
#include "api/validation.hpp"
#include "controllers/adapters/pod_setup.hpp"
#include "controllers/endpoint/compile_cache.hpp"
#include "controllers/endpoint/kv_cache.hpp"
#include "controllers/endpoint/placement.hpp"
#include "controllers/endpoint/pod_security.hpp"
#include "controllers/endpoint/transfer.hpp"
#include "controllers/endpoint/warm_nodes.hpp"
#include "controllers/endpoint/weights_plan.hpp"
#include "controllers/group/pod_setup.hpp"
#include "controllers/helper_container.hpp"
#include "engines/flags.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr std::string_view shm_path = "/dev/shm";

void extend(Json::array_t& list, const Json::array_t& more) { list.insert(list.end(), more.begin(), more.end()); }

// Davit's come first, so that the user's can refer to them. A name that the user sets is the user's.
Json environment(const Inputs& inputs, const WeightsPlan& weights_plan, const KvCachePlan& kv_cache,
                 const TransferPlan& transfer) {
  Json::array_t all = weights_plan.environment;
  all.push_back({{"name", "POD_IP"}, {"valueFrom", {{"fieldRef", {{"fieldPath", "status.podIP"}}}}}});
  all.push_back({{"name", "MODEL_PATH"}, {"value", inputs.endpoint.mount_path}});
  if (list_at(inputs.worker_json(), "args").empty()) {
    all.push_back({{"name", "MODEL_ID"}, {"value", inputs.endpoint.mount_path}});
  }
  extend(all, kv_cache.environment);
  extend(all, transfer.environment);
  std::erase_if(all, [&](const Json& variable) {
    return api::find_named(inputs.worker.env, text_at(variable, "name")) != nullptr;
  });
  for (const api::EnvVar& variable : inputs.worker.env) all.push_back(variable.verbatim);
  return all;
}

// The scheduler then picks a node with room, and a kubelet that is short of disk evicts other pods first.
void request_disk(const Inputs& inputs, Json& resources) {
  if (inputs.weights_bytes == 0) return;
  constexpr double unit = 1 << 20;
  // The rest is for the engine's log and its compile cache.
  const double needed = std::ceil(static_cast<double>(inputs.weights_bytes) * 1.05 / unit) + 256;
  const api::ResourceRequirements& given = inputs.worker.resources;
  if (api::amount_of(given.requests, disk_resource) >= needed * unit) return;
  if (given.limits.contains(disk_resource) && api::amount_of(given.limits, disk_resource) < needed * unit) {
    resources["requests"][disk_resource] = resources["limits"][disk_resource];
  } else {
    resources["requests"][disk_resource] = fmt::format("{:.0f}Mi", needed);
  }
}

// Kubernetes wants a limit for every device, where manifests often give only the request.
Json resources(const Inputs& inputs) {
  const api::ResourceRequirements& given = inputs.worker.resources;
  Json all = given.verbatim;
  for (const auto& [name, amount] : given.requests) {
    if (name.contains('/') && !given.limits.contains(name)) all["limits"][name] = all["requests"][name];
  }
  request_disk(inputs, all);
  return all;
}

// A probe that gives only timings, and the readiness probe when there is none, asks for the health check path.
Json probes(const Inputs& inputs, const Json& container) {
  const bool is_tls = api::serves_tls({{"metadata", {{"annotations", inputs.kubernetes.pod_template_annotations}}},
                                       {"spec", {{"containers", Json::array({container})}}}});
  Json all = inputs.worker.probes;
  if (!all.contains("readinessProbe")) {
    all["readinessProbe"] = {{"periodSeconds", 2}, {"timeoutSeconds", 5}, {"failureThreshold", 5}};
  }
  for (Json& probe : all) {
    if (probe.contains("exec") || probe.contains("grpc") || probe.contains("httpGet") || probe.contains("tcpSocket")) {
      continue;
    }
    probe["httpGet"] = {{"path", inputs.endpoint.health_path}, {"port", inputs.endpoint.port}};
    if (is_tls) probe["httpGet"]["scheme"] = "HTTPS";
  }
  return all;
}

// Gateways see that the pod is leaving within moments, finish its streams and close their connections. Only then does
// the engine get SIGTERM, which makes most engines drop what they are doing.
Json drain_hook(std::uint16_t port) {
  const std::string script = fmt::format(
      "sleep 2; while grep -qs ':{:04X} [0-9A-F]*:[0-9A-F]* 01 ' /proc/net/tcp /proc/net/tcp6; do sleep 1; done", port);
  return {{"preStop", {{"exec", {{"command", {"sh", "-c", script}}}}}}};
}

// Empty if the worker needs none from Davit. A pod on a node has its interfaces to itself, and may have no IPv4
// address.
std::string events_flag(const Inputs& inputs) {
  const api::RoutingSettings& routing = inputs.endpoint.routing;
  if (routing.strategy != "kvaware") return {};
  return engines::missing_events_flag(command_line_of(inputs.worker), inputs.options.has_nodes ? "" : "$(POD_IP)",
                                      routing.events_port, routing.replay_port);
}

void ask_for_cache_events(const Inputs& inputs, Json& container) {
  if (const std::string flag = events_flag(inputs); !flag.empty()) container["args"].push_back(flag);
  if (inputs.options.has_nodes || !engines::publishes_cache_events(command_line_of(container))) return;
  // One machine's container runtime publishes only the ports that a container declares.
  for (const std::uint16_t port : {inputs.endpoint.routing.events_port, inputs.endpoint.routing.replay_port}) {
    if (port != 0) container["ports"].push_back({{"containerPort", port}, {"protocol", "TCP"}});
  }
}

// A change of strategy replaces the pods only where it changes the engine's flags. Roles may differ in that, and
// so have the strategy in their revision.
std::string revision_label_for(const Inputs& inputs) {
  return revision_of(inputs) + (inputs.roles || events_flag(inputs).empty() ? "" : "-events");
}

// On one machine a stored template runs the present `davit pull`, which takes only what its flags ask for.
bool fetches_enough(const Json& pod_template, const Inputs& inputs) {
  const Json& fetch = find_item(list_at(pod_template, "spec.initContainers"), "name", "fetch-model");
  if (inputs.options.has_nodes || fetch.is_null()) return true;
  const Strings given = strings_at(fetch, "args");
  return std::ranges::all_of(file_choice_flags(inputs),
                             [&](const auto& flag) { return std::ranges::count(given, flag) > 0; });
}

void pass_gpu_share(Json& container) {
  const std::string_view flag = engines::missing_memory_flag(command_line_of(container));
  if (!flag.empty()) container["args"].push_back(fmt::format("{}=$({})", flag, api::gpu_fraction_variable));
}

Json worker(const Inputs& inputs, const WeightsPlan& weights_plan, const KvCachePlan& kv_cache) {
  const api::Endpoint& endpoint = inputs.endpoint;
  const TransferPlan transfer = plan_transfer(inputs, kv_cache.connector);
  Json::array_t mounts(1, weights_plan.mount);
  for (const api::VolumeMount& mount : inputs.settings.mounts) mounts.push_back(mount.json());
  if (find_item(mounts, "mountPath", shm_path).is_null()) {
    mounts.push_back({{"name", api::shm_volume}, {"mountPath", shm_path}});
  }
  extend(mounts, kv_cache.mounts);
  extend(mounts, weights_plan.other_mounts);
  const Json port{{"name", inputs.worker.port_name}, {"containerPort", endpoint.port}, {"protocol", "TCP"}};

  Json container{{"name", inputs.container_name()},
                 {"image", inputs.worker.image},
                 {"env", environment(inputs, weights_plan, kv_cache, transfer)},
                 {"ports", Json::array({port})},
                 {"volumeMounts", mounts},
                 {"terminationMessagePolicy", "FallbackToLogsOnError"}};
  set_unless_empty(container, "command", inputs.worker.command);
  set_unless_empty(container, "args", inputs.worker.args);
  set_unless_empty(container, "workingDir", inputs.worker.working_dir);
  if (inputs.worker.command.empty() && inputs.worker.args.empty()) container["args"] = default_arguments(inputs);
  for (const std::string& argument : kv_cache.arguments) container["args"].push_back(argument);
  for (const std::string& argument : transfer.arguments) container["args"].push_back(argument);
  if (!inputs.settings.gpu_memory.empty() && !inputs.options.has_nodes) pass_gpu_share(container);
  ask_for_cache_events(inputs, container);
  set_unless_empty(container, "resources", resources(inputs));
  container.update(probes(inputs, container));
  if (inputs.options.drains_in_hook) container["lifecycle"] = drain_hook(endpoint.port);
  return container;
}

// They see the weights where the worker will, and a failure shows their last output as the worker's does.
Json::array_t users_init_containers(const Inputs& inputs, const WeightsPlan& weights_plan,
                                    const Json::array_t& volumes) {
  const bool went_straight_to_ram = find_item(volumes, "name", inputs.endpoint.volume).is_null();
  Json::array_t containers;
  for (const api::InitContainer& given : inputs.kubernetes.init_containers) {
    Json& container = containers.emplace_back(given.verbatim);
    container.emplace("terminationMessagePolicy", "FallbackToLogsOnError");
    for (size_t i = 0; went_straight_to_ram && i < given.volume_mounts.size(); ++i) {
      if (given.volume_mounts[i].name == inputs.endpoint.volume) {
        container["volumeMounts"][i]["name"] = weights_plan.mount["name"];
      }
    }
  }
  return containers;
}

Json annotations(const Inputs& inputs) {
  const api::Endpoint& endpoint = inputs.endpoint;
  Json all = Json::object();
  if (endpoint.metrics.enabled) {
    all = {{"prometheus.io/scrape", "true"},
           {"prometheus.io/path", endpoint.metrics.path},
           {"prometheus.io/port", std::to_string(endpoint.metrics.port)},
           {"prometheus.io/interval", fmt::format("{}s", endpoint.metrics.interval_seconds)}};
  }
  set_unless_empty(all, "davit.dev/model-version", endpoint.model_version);
  set_unless_empty(all, std::string(api::gpu_memory_annotation), inputs.settings.gpu_memory);
  set_unless_empty(all, std::string(api::warm_sleep_annotation),
                   inputs.metadata.annotation(api::warm_sleep_annotation));
  // AWS allows tag names that Kubernetes does not, so those travel together.
  Json other_tags;
  for (const api::Tag& tag : inputs.tags) {
    const std::string name = "tags.davit.dev/" + tag.name;
    (api::is_qualified_name(name) ? all[name] : other_tags[tag.name]) = tag.value;
  }
  if (!other_tags.is_null()) all["davit.dev/tags"] = to_text(other_tags);
  all.update(inputs.kubernetes.pod_template_annotations);
  all.update(inputs.annotations());
  return all;
}

}  // namespace

Strings default_arguments(const Inputs& inputs) { return {"--model", inputs.endpoint.mount_path}; }

Strings command_line_of(const api::WorkerSpec& worker) {
  return engines::command_line_of(worker.image, worker.command, worker.args);
}

Strings command_line_of(const Json& container) { return command_line_of(api::WorkerSpec::read(container)); }

bool is_made_from(const Json& pod_template, const Inputs& inputs) {
  if (!fetches_enough(pod_template, inputs)) return false;
  const std::string& label = label_of(pod_template, revision_label);
  if (label != revision_of(inputs)) return label == revision_label_for(inputs);
  const Json& engine = find_item(list_at(pod_template, "spec.containers"), "name", inputs.container_name());
  return events_flag(inputs).empty() || engines::publishes_cache_events(command_line_of(engine));
}

Json render_pod_template(const Inputs& inputs) {
  WeightsPlan weights_plan = plan_weights(inputs);
  plan_compile_cache(inputs, weights_plan);
  const KvCachePlan kv_cache = plan_kv_cache(inputs);
  Json::array_t volumes = weights_plan.volumes;
  extend(volumes, kv_cache.volumes);
  volumes.push_back({{"name", api::shm_volume}, {"emptyDir", {{"medium", "Memory"}}}});
  for (const api::Volume& volume : inputs.kubernetes.volumes) volumes.push_back(volume.verbatim);
  Json::array_t init_containers = weights_plan.init_containers;
  for (Json& helper : init_containers) {
    if (inputs.options.has_nodes) match_resources(helper, inputs.worker.resources.verbatim);
  }
  extend(init_containers, users_init_containers(inputs, weights_plan, volumes));

  Json spec = render_placement(inputs);
  // Service links would turn a Service called vllm into VLLM_PORT, which vLLM reads as its own setting.
  spec.update({{"containers", Json::array({worker(inputs, weights_plan, kv_cache)})},
               {"volumes", volumes},
               {"enableServiceLinks", false},
               {"terminationGracePeriodSeconds", inputs.settings.grace_seconds}});
  set_unless_empty(spec, "initContainers", init_containers);
  set_unless_empty(spec, "schedulerName", inputs.kubernetes.scheduler_name);
  set_unless_empty(spec, "serviceAccountName", inputs.kubernetes.service_account_name);
  for (const std::string& secret : inputs.settings.pull_secrets) spec["imagePullSecrets"].push_back({{"name", secret}});
  for (const std::string& claim : inputs.worker.resources.claims) {
    spec["resourceClaims"].push_back({{"name", claim}, {"resourceClaimTemplateName", claim}});
  }
  add_security_contexts(inputs, weights_plan.init_containers.size(), spec);

  Json metadata{{"labels", inputs.labels()}};
  metadata["labels"][revision_label] = revision_label_for(inputs);
  if (inputs.roles) metadata["labels"][api::role_label] = api::name_of_role(inputs.role);
  set_unless_empty(metadata["labels"], std::string(zone_group_label), zone_group_of(inputs));
  set_unless_empty(metadata, "annotations", annotations(inputs));
  if (inputs.cache) metadata.update(inputs.cache->mount_metadata(inputs.cache->endpoint_claim()), true);
  Json pod_template{{"metadata", metadata}, {"spec", spec}};
  adapters::prepare_for_adapters(inputs, pod_template);
  prefer_warm_nodes(inputs, pod_template);
  group::prepare_leader(inputs, pod_template);
  return pod_template;
}

}  // namespace davit::controllers::endpoint
