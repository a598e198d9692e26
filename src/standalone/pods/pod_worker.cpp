#include "standalone/pods/pod_worker.hpp"

#include <algorithm>

#include "base/catching.hpp"
#include "base/log.hpp"
#include "kube/events.hpp"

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

PodWorker::PodWorker(PodSandbox sandbox, std::function<void(const ObjectKey&)> on_change)
    : sandbox_(std::move(sandbox)),
      context_{sandbox_, kill_at_, [this, notify = std::move(on_change)] { notify(pod()->key); },
               [this](std::string_view reason, const std::string& message) {
                 kube::record_event(sandbox_.client, *pod(), kube::Severity::warning, reason, message);
               }} {
  pod_.set(sandbox_.pod.metadata);
  if (Result<std::optional<SleepMode>> mode = enable_sleep_mode(sandbox_); !mode) {
    context_.warn("WarmSleepFailed", "it is left off, because " + mode.error().message);
  } else if (*mode) {
    warm_sleep_.emplace(sandbox_, std::move(**mode), context_.on_change);
  }
  for (const ContainerSpec& spec : sandbox_.pod.spec.init_containers) init_containers_.emplace_back(context_, spec);
  for (const ContainerSpec& spec : sandbox_.pod.spec.containers) containers_.emplace_back(context_, spec, warm_sleep());
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Phase PodWorker::phase() const {
  if (finished_) return Phase::ended;
  if (thread_.get_stop_token().stop_requested()) return Phase::leaving;
  switch (warm_sleep_ ? warm_sleep_->state() : WarmSleep::State::awake) {
    case WarmSleep::State::falling_asleep: return Phase::falling_asleep;
    case WarmSleep::State::asleep: return Phase::asleep;
    case WarmSleep::State::waking: return Phase::waking;
    case WarmSleep::State::lost: return Phase::ended;
    case WarmSleep::State::awake: break;
  }
  const auto is_ready = [](const ContainerRunner& container) { return container.status().ready; };
  const auto is_failing = [](const ContainerRunner& container) { return container.status().is_failing; };
  if (std::ranges::all_of(containers_, is_ready)) return Phase::serving;
  if (std::ranges::any_of(initialised_ ? containers_ : init_containers_, is_failing)) return Phase::failing;
  return initialised_ ? Phase::starting : Phase::initialising;
}

std::vector<pid_t> PodWorker::processes() const {
  std::vector<pid_t> shims;
  for (const ContainerRunner& container : containers_) shims.push_back(container.pid());
  std::erase(shims, 0);
  return shims;
}

bool PodWorker::wake_for(const api::ObjectMeta& pod) {
  const api::ObjectMeta last = *pod_.get();
  pod_.set(pod);
  started_ = WallClock::now();
  const bool wakes = warm_sleep_ && warm_sleep_->wake();
  if (!wakes) pod_.set(last);
  return wakes;
}

Json PodWorker::status(const api::Conditions& before, WallTime now) const {
  Json status{{"hostIP", "127.0.0.1"}, {"startTime", format_time(started_)}};
  // Until its engine is awake, nothing should call it, or fetch anew the adapters that it has.
  if (phase() != Phase::waking) {
    status.update({{"podIP", sandbox_.address}, {"podIPs", Json::array({{{"ip", sandbox_.address}}})}});
  }
  const bool initialised = initialised_;
  status["phase"] = initialised ? "Running" : "Pending";
  if (finished_) status["phase"] = succeeded_ ? "Succeeded" : "Failed";
  for (const ContainerRunner& container : init_containers_) {
    ContainerRunner::Status own = container.status();
    // For one that runs to its end, being ready means having got there.
    if (!is_sidecar(container)) own.ready = own.has_completed;
    status["initContainerStatuses"].push_back(write_container_status(container.spec(), own));
  }
  ephemeral_containers_.add_to(status);
  bool ready = true;
  for (const ContainerRunner& container : containers_) {
    const ContainerRunner::Status own = container.status();
    status["containerStatuses"].push_back(write_container_status(container.spec(), own));
    ready = ready && own.ready;
  }
  const bool passes_gates = std::ranges::all_of(sandbox_.pod.spec.readiness_gates,
                                                [&](const std::string& gate) { return before.is_true(gate); });
  for (const Condition& condition : {Condition{"PodScheduled", true},
                                     {"Initialized", initialised},
                                     {"ContainersReady", ready},
                                     {"Ready", ready && passes_gates}}) {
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
    context_.on_change();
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
  ephemeral_containers_.stop();
  finished_ = true;
  context_.on_change();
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
