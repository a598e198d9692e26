#include "standalone/pods/pod_worker.hpp"

#include "base/catching.hpp"
#include "base/log.hpp"

namespace davit::standalone {
namespace {

Json write_container_status(const ContainerSpec& spec, const ContainerRunner::Status& status) {
  Json entry{{"name", spec.name},     {"image", spec.image},       {"imageID", ""},
             {"ready", status.ready}, {"started", status.started}, {"restartCount", status.restart_count},
             {"state", status.state}};
  set_unless_empty(entry, "lastState", status.last_state);
  return entry;
}

bool is_sidecar(const ContainerRunner& init_container) {
  return init_container.spec().restart_policy == RestartPolicy::always;
}

// While the system refuses a thread, the pod waits for one.
template <class Work>
void start_thread(std::vector<std::jthread>& threads, const Work& work, const std::stop_token& stop) {
  for (Backoff backoff(100ms, 5s); true;) {
    const Result<> started = catching([&] { threads.emplace_back(work); });
    if (started) return;
    log::warning("cannot start a thread for a container: {}", started.error().text());
    if (!sleep_for(backoff.next(), stop)) return;
  }
}

}  // namespace

PodWorker::PodWorker(PodSandbox sandbox, std::function<void()> on_change)
    : sandbox_(std::move(sandbox)), on_change_(std::move(on_change)) {
  for (const ContainerSpec& spec : sandbox_.pod.spec.init_containers) {
    init_containers_.emplace_back(sandbox_, spec, kill_at_, on_change_);
  }
  for (const ContainerSpec& spec : sandbox_.pod.spec.containers) {
    containers_.emplace_back(sandbox_, spec, kill_at_, on_change_);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Json PodWorker::status(const api::Conditions& before, WallTime now) const {
  Json status{{"podIP", sandbox_.address},
              {"podIPs", Json::array({{{"ip", sandbox_.address}}})},
              {"hostIP", "127.0.0.1"},
              {"startTime", format_time(started_)}};
  const bool initialised = initialised_;
  status["phase"] = initialised ? "Running" : "Pending";
  if (finished_) status["phase"] = succeeded_ ? "Succeeded" : "Failed";
  for (const ContainerRunner& container : init_containers_) {
    ContainerRunner::Status own = container.status();
    // For one that runs to its end, being ready means having got there.
    if (!is_sidecar(container)) own.ready = own.has_completed;
    status["initContainerStatuses"].push_back(write_container_status(container.spec(), own));
  }
  bool ready = true;
  for (const ContainerRunner& container : containers_) {
    const ContainerRunner::Status own = container.status();
    status["containerStatuses"].push_back(write_container_status(container.spec(), own));
    ready = ready && own.ready;
  }
  for (const Condition& condition :
       {Condition{"PodScheduled", true}, {"Initialized", initialised}, {"ContainersReady", ready}, {"Ready", ready}}) {
    status["conditions"].push_back(api::write_condition(condition, before, now));
  }
  return status;
}

void PodWorker::stop(TimePoint kill_at) {
  kill_at_ = std::min(kill_at_.load(), kill_at);
  thread_.request_stop();
}

void PodWorker::run(const std::stop_token& stop) {
  std::vector<std::jthread> sidecars;
  if (initialise(sidecars, stop)) {
    initialised_ = true;
    on_change_();
    std::vector<std::jthread> threads;
    for (ContainerRunner& container : containers_) {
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
bool PodWorker::initialise(std::vector<std::jthread>& sidecars, const std::stop_token& stop) {
  for (ContainerRunner& container : init_containers_) {
    if (!is_sidecar(container)) {
      if (!container.supervise(stop)) return false;
      continue;
    }
    start_thread(sidecars, [&container](const std::stop_token& own_stop) { container.supervise(own_stop); }, stop);
    while (!container.status().started) {
      if (!sleep_for(20ms, stop)) return false;
    }
  }
  return !stop.stop_requested();
}

}  // namespace davit::standalone
