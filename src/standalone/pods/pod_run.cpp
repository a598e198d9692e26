#include "standalone/pods/pod_run.hpp"

#include "base/catching.hpp"
#include "base/log.hpp"

namespace davit::standalone {
namespace {

using Restart = Container::Restart;

Restart restart_of(const Json& pod, const Json& container, bool is_init) {
  const std::string& policy = text_at(pod, "spec.restartPolicy");
  if (text_at(container, "restartPolicy") == "Always") return Restart::always;
  if (policy == "Never") return Restart::never;
  return is_init || policy == "OnFailure" ? Restart::on_failure : Restart::always;
}

// While the system refuses a thread, the pod waits for one.
template <class Work>
void start_thread(std::vector<std::jthread>& threads, const Work& work, const std::stop_token& stop) {
  for (Backoff pace(100ms, 5s); true;) {
    const Result<> started = catching([&] { threads.emplace_back(work); });
    if (started) return;
    log::warning("cannot start a thread for a container: {}", started.error().text());
    if (!sleep_for(pace.next(), stop)) return;
  }
}

}  // namespace

PodRun::PodRun(PodHost host, std::function<void()> on_change)
    : host_(std::move(host)), on_change_(std::move(on_change)) {
  for (const Json& spec : list_at(host_.pod, "spec.initContainers")) {
    init_containers_.emplace_back(host_, spec, restart_of(host_.pod, spec, true), kill_at_, on_change_);
  }
  for (const Json& spec : list_at(host_.pod, "spec.containers")) {
    containers_.emplace_back(host_, spec, restart_of(host_.pod, spec, false), kill_at_, on_change_);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Json PodRun::status(const Json& live, WallTime now) const {
  Json status{{"podIP", host_.address()},
              {"podIPs", Json::array({{{"ip", host_.address()}}})},
              {"hostIP", "127.0.0.1"},
              {"startTime", format_time(started_)}};
  const bool initialised = initialised_;
  status["phase"] = initialised ? "Running" : "Pending";
  if (finished_) status["phase"] = succeeded_ ? "Succeeded" : "Failed";
  for (const Container& container : init_containers_) {
    Json entry = container.status();
    // For one that runs to its end, being ready means having got there.
    if (container.restart() != Restart::always) {
      entry["ready"] = integer_at(entry, "state.terminated.exitCode", -1) == 0;
    }
    status["initContainerStatuses"].push_back(std::move(entry));
  }
  bool ready = true;
  for (const Container& container : containers_) {
    status["containerStatuses"].push_back(container.status());
    ready = ready && flag_at(status["containerStatuses"].back(), "ready");
  }
  for (const Condition& condition :
       {Condition{"PodScheduled", true}, {"Initialized", initialised}, {"ContainersReady", ready}, {"Ready", ready}}) {
    status["conditions"].push_back(write_condition(condition, live, now));
  }
  return status;
}

void PodRun::stop(TimePoint kill_at) {
  kill_at_ = std::min(kill_at_.load(), kill_at);
  thread_.request_stop();
}

void PodRun::run(const std::stop_token& stop) {
  std::vector<std::jthread> sidecars;
  if (initialise(sidecars, stop)) {
    initialised_ = true;
    on_change_();
    std::vector<std::jthread> threads;
    for (Container& container : containers_) {
      const auto supervise = [this, &container, &stop] {
        if (!container.supervise(stop)) succeeded_ = false;
      };
      start_thread(threads, supervise, stop);
    }
  } else {
    succeeded_ = false;
  }
  while (!sidecars.empty()) sidecars.pop_back();
  finished_ = true;
  on_change_();
}

// A sidecar only has to have started before the next container does, and it stops last.
bool PodRun::initialise(std::vector<std::jthread>& sidecars, const std::stop_token& stop) {
  for (Container& container : init_containers_) {
    if (container.restart() != Restart::always) {
      if (!container.supervise(stop)) return false;
      continue;
    }
    start_thread(sidecars, [&container](const std::stop_token& own_stop) { container.supervise(own_stop); }, stop);
    while (!flag_at(container.status(), "started")) {
      if (!sleep_for(20ms, stop)) return false;
    }
  }
  return !stop.stop_requested();
}

}  // namespace davit::standalone
