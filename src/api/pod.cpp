#include "api/pod.hpp"

#include "api/container_exit.hpp"

namespace davit::api {
namespace {

// One exit may be bad luck. The same container ending again, before it was ready, is a fault to report.
constexpr std::int64_t restarts_before_failing = 1;
// A container that had run for this long was working, however often it has been restarted in its life.
constexpr Duration healthy_run = 10min;

bool cannot_start(std::string_view reason) {
  return reason.contains("Err") || reason == "ImagePullBackOff" || reason == "InvalidImageName";
}

std::optional<Obstacle> failure_of(const Json& container) {
  const std::string& name = text_at(container, "name");
  if (const std::string& reason = text_at(container, "state.waiting.reason"); cannot_start(reason)) {
    return Obstacle{Obstacle::Kind::failing, reason,
                    fmt::format("{} cannot start: {}", name, text_at(container, "state.waiting.message"))};
  }
  const Json& ended = at(container, "state.terminated");
  const Json& exit = ended.is_null() ? at(container, "lastState.terminated") : ended;
  const bool succeeded = !ended.is_null() && integer_at(ended, "exitCode") == 0;
  if (exit.is_null() || succeeded || flag_at(container, "ready")) return std::nullopt;
  const std::int64_t restarts = integer_at(container, "restartCount");
  const bool on_second_try = restarts == restarts_before_failing && container.contains("/state/running"_json_pointer);
  if (restarts < restarts_before_failing || on_second_try) return std::nullopt;
  const auto started = parse_time(text_at(exit, "startedAt"));
  const auto finished = parse_time(text_at(exit, "finishedAt"));
  if (started && finished && *finished - *started >= healthy_run && text_at(exit, "reason") != "StartError") {
    return std::nullopt;
  }

  return Obstacle{Obstacle::Kind::failing, "CrashLoopBackOff", fmt::format("{} {}", name, describe_exit(exit))};
}

}  // namespace

bool is_serving(const Json& pod) { return !is_deleting(pod) && condition_holds(pod, "Ready"); }

bool has_ended(const Json& pod) {
  const std::string& phase = text_at(pod, "status.phase");
  return phase == "Succeeded" || phase == "Failed";
}

std::int64_t restarts_of(const Json& pod) {
  std::int64_t restarts = 0;
  for (const std::string_view group : {"status.initContainerStatuses", "status.containerStatuses"}) {
    for (const Json& container : list_at(pod, group)) restarts += integer_at(container, "restartCount");
  }
  return restarts;
}

std::string status_word(const Json& pod) {
  if (is_deleting(pod)) return "Terminating";
  const Json::array_t& inits = list_at(pod, "status.initContainerStatuses");
  for (size_t i = 0; i < inits.size(); ++i) {
    if (flag_at(inits[i], "ready")) continue;
    const std::string& reason = text_at(inits[i], "state.waiting.reason");
    const bool progressing = reason.empty() || reason == "PodInitializing";
    return progressing ? fmt::format("Init:{}/{}", i, inits.size()) : "Init:" + reason;
  }
  for (const Json& container : list_at(pod, "status.containerStatuses")) {
    for (const std::string_view path : {"state.waiting.reason", "state.terminated.reason"}) {
      if (const std::string& reason = text_at(container, path); !reason.empty()) return reason;
    }
  }
  return text_at_or(pod, "status.phase", "Pending");
}

std::optional<Obstacle> obstacle_of(const Json& pod) {
  if (is_serving(pod)) return std::nullopt;
  if (const Json& scheduled = condition_of(pod, "PodScheduled"); text_at(scheduled, "status") == "False") {
    return Obstacle{Obstacle::Kind::unscheduled, "Unschedulable", text_at(scheduled, "message")};
  }
  for (const std::string_view group : {"status.initContainerStatuses", "status.containerStatuses"}) {
    for (const Json& container : list_at(pod, group)) {
      if (auto failure = failure_of(container)) return failure;
    }
  }
  for (const Json& container : list_at(pod, "status.initContainerStatuses")) {
    if (flag_at(container, "ready")) continue;
    return Obstacle{.reason = "Initializing",
                    .message = fmt::format("waiting for {} to finish", text_at(container, "name"))};
  }
  return Obstacle{.reason = "Starting", .message = "waiting for the engine to pass its readiness probe"};
}

}  // namespace davit::api
