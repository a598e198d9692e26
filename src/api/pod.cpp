#include "api/pod.hpp"

#include <algorithm>

#include "api/accelerators.hpp"
#include "api/endpoint.hpp"
#include "api/group.hpp"
#include "api/kv_transfer.hpp"

namespace davit::api {
namespace {

// One exit may be bad luck. The same container ending again, before it was ready, is a fault to report.
constexpr std::int64_t restarts_before_failing = 1;
// A container that had run for this long was working, however often it has been restarted in its life.
constexpr Duration healthy_run = 10min;

bool cannot_start(std::string_view reason) {
  return reason.contains("Err") || reason == "ImagePullBackOff" || reason == "InvalidImageName";
}

std::optional<NotReadyReason> failure_of(const ContainerStatus& container) {
  if (cannot_start(container.waiting_reason)) {
    return NotReadyReason{NotReadyReason::Kind::failing, container.waiting_reason,
                          fmt::format("{} cannot start: {}", container.name, container.waiting_message)};
  }
  if (!container.last_exit || container.ready) return std::nullopt;
  const ContainerExit& exit = *container.last_exit;
  const bool succeeded = container.is_terminated && exit.exit_code == 0;
  const bool on_second_try = container.restart_count == restarts_before_failing && container.is_running;
  if (succeeded || container.restart_count < restarts_before_failing || on_second_try) return std::nullopt;
  const bool ran_long = exit.started_at && exit.finished_at && *exit.finished_at - *exit.started_at >= healthy_run;
  if (ran_long && exit.reason != "StartError") return std::nullopt;

  return NotReadyReason{NotReadyReason::Kind::failing, "CrashLoopBackOff",
                        fmt::format("{} {}", container.name, describe_exit(exit))};
}

std::vector<Container> read_containers(const Json::array_t& listed) {
  std::vector<Container> containers;
  containers.reserve(listed.size());
  for (const Json& item : listed) {
    Container container{.name = text_at(item, "name"),
                        .requests = read_resource_list(at(item, "resources.requests")),
                        .limits = read_resource_list(at(item, "resources.limits"))};
    for (const Json& port : list_at(item, "ports")) {
      container.ports.push_back({text_at(port, "name"), static_cast<std::uint16_t>(integer_at(port, "containerPort"))});
    }
    containers.push_back(std::move(container));
  }
  return containers;
}

Strings read_pod_ips(const Json::array_t& listed) {
  Strings ips;
  for (const Json& each : listed) ips.push_back(text_at(each, "ip"));
  return ips;
}

std::vector<ContainerStatus> read_container_statuses(const Json::array_t& listed) {
  std::vector<ContainerStatus> statuses;
  statuses.reserve(listed.size());
  for (const Json& item : listed) {
    const Json& terminated = at(item, "state.terminated");
    const Json& exit = terminated.is_null() ? at(item, "lastState.terminated") : terminated;
    statuses.push_back({.name = text_at(item, "name"),
                        .ready = flag_at(item, "ready"),
                        .restart_count = integer_at(item, "restartCount"),
                        .is_running = at(item, "state.running").is_object(),
                        .running_since = parse_time(text_at(item, "state.running.startedAt")),
                        .waiting_reason = text_at(item, "state.waiting.reason"),
                        .waiting_message = text_at(item, "state.waiting.message"),
                        .is_terminated = !terminated.is_null(),
                        .last_exit = exit.is_null() ? std::nullopt : std::optional(ContainerExit::read(exit))});
  }
  return statuses;
}

}  // namespace

Pod Pod::read(const Json& object) {
  const Json& spec = at(object, "spec");
  const Json& status = at(object, "status");
  const Json::array_t& containers = list_at(spec, "containers");
  return {.metadata = ObjectMeta::read(object),
          .spec = {.node_name = text_at(spec, "nodeName"),
                   .init_containers = read_containers(list_at(spec, "initContainers")),
                   .containers = read_containers(containers)},
          .status = {.phase = text_at(status, "phase"),
                     .reason = text_at(status, "reason"),
                     .message = text_at(status, "message"),
                     .nominated_node_name = text_at(status, "nominatedNodeName"),
                     .pod_ip = text_at(status, "podIP"),
                     .pod_ips = read_pod_ips(list_at(status, "podIPs")),
                     .conditions = Conditions::read(object),
                     .init_container_statuses = read_container_statuses(list_at(status, "initContainerStatuses")),
                     .container_statuses = read_container_statuses(list_at(status, "containerStatuses"))},
          .engine = EngineSecurity::read(object),
          .transfer = containers.empty() ? KvTransfer() : read_kv_transfer(containers.front())};
}

const ContainerStatus* find_container(const std::vector<ContainerStatus>& statuses, std::string_view name) {
  const auto found = std::ranges::find(statuses, name, &ContainerStatus::name);
  return found == statuses.end() ? nullptr : &*found;
}

bool is_serving(const Pod& pod) { return !pod.metadata.is_deleting() && pod.status.conditions.is_true("Ready"); }

bool is_placed(const Pod& pod) { return !pod.spec.node_name.empty() || pod.status.conditions.is_true("PodScheduled"); }

bool has_ended(const Pod& pod) { return pod.status.phase == "Succeeded" || pod.status.phase == "Failed"; }

std::string describe_eviction(const Pod& pod) {
  if (!has_ended(pod) || pod.status.reason.empty()) return {};
  return fmt::format("{} was {} by its node: {}", pod.metadata.key.name,
                     pod.status.reason == "Evicted" ? "evicted" : "ended", trim(pod.status.message));
}

std::int64_t restarts_of(const Pod& pod) {
  std::int64_t restarts = 0;
  for (const auto* group : {&pod.status.init_container_statuses, &pod.status.container_statuses}) {
    for (const ContainerStatus& container : *group) restarts += container.restart_count;
  }
  return restarts;
}

std::string status_word(const Pod& pod) {
  if (pod.metadata.is_deleting()) return "Terminating";
  const std::vector<ContainerStatus>& inits = pod.status.init_container_statuses;
  for (size_t i = 0; i < inits.size(); ++i) {
    if (inits[i].ready) continue;
    const std::string& reason = inits[i].waiting_reason;
    const bool progressing = reason.empty() || reason == "PodInitializing";
    return progressing ? fmt::format("Init:{}/{}", i, inits.size()) : "Init:" + reason;
  }
  for (const ContainerStatus& container : pod.status.container_statuses) {
    if (!container.waiting_reason.empty()) return container.waiting_reason;
    if (container.is_terminated && container.last_exit && !container.last_exit->reason.empty()) {
      return container.last_exit->reason;
    }
  }
  return pod.status.phase.empty() ? "Pending" : pod.status.phase;
}

std::optional<NotReadyReason> why_not_ready(const Pod& pod) {
  if (is_serving(pod)) return std::nullopt;
  if (auto of_group = why_group_not_ready(pod)) return of_group;
  if (const StatusCondition& scheduled = pod.status.conditions.get("PodScheduled"); scheduled.status == false) {
    return NotReadyReason{NotReadyReason::Kind::unscheduled, "Unschedulable", scheduled.message};
  }
  for (const auto* group : {&pod.status.init_container_statuses, &pod.status.container_statuses}) {
    for (const ContainerStatus& container : *group) {
      if (auto failure = failure_of(container)) return failure;
    }
  }
  for (const ContainerStatus& container : pod.status.init_container_statuses) {
    if (container.ready) continue;
    return NotReadyReason{.reason = "Initializing", .message = fmt::format("waiting for {} to finish", container.name)};
  }
  return NotReadyReason{.reason = "Starting", .message = "waiting for the engine to pass its readiness probe"};
}

void keep_serving_fields(Pod& pod) {
  Container sum;
  if (!pod.spec.containers.empty()) sum.ports = pod.spec.containers.front().ports;
  for (const Container& container : pod.spec.containers) {
    ResourceList amounts = container.limits;
    amounts.insert(container.requests.begin(), container.requests.end());
    for (const auto& [name, amount] : accelerators_in(amounts)) sum.limits[name] += amount;
    if (const double cpu = amount_of(container.requests, "cpu"); cpu > 0) sum.requests["cpu"] += cpu;
  }
  pod.spec = {.node_name = pod.spec.node_name, .containers = {sum}};
  std::erase_if(pod.status.conditions.items, [](const StatusCondition& each) {
    return each.type != "Ready" && each.type != "DisruptionTarget" && each.type != "PodScheduled";
  });
  pod.status = {.phase = pod.status.phase, .pod_ip = pod.status.pod_ip, .conditions = pod.status.conditions};
  std::erase_if(pod.metadata.annotations, [](const auto& annotation) {
    return annotation.first != endpoint_name_annotation && annotation.first != gpu_memory_annotation &&
           annotation.first != failed_adapters_annotation;
  });
}

}  // namespace davit::api
