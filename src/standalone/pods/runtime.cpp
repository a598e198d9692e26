#include "standalone/pods/runtime.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <set>

#include "base/encoding.hpp"
#include "kube/events.hpp"
#include "standalone/pods/pod_files.hpp"

namespace davit::standalone {
namespace {

// From TERM to KILL, for a pod that has been drained and so has nothing left to finish.
constexpr Duration stop_time = 10s;
constexpr Duration drain_check_interval = 50ms;
// A driver may be installed, or mended, while a pod waits for it.
constexpr Duration unscheduled_retry_interval = 30s;

// A pod that is replaced in place gives its GPU to its successor, and not to another model that was waiting for one.
constexpr Duration replacement_priority_window = 1s;

using LocalPodPtr = std::shared_ptr<const LocalPod>;

std::vector<LocalPodPtr> oldest_first(std::vector<LocalPodPtr> pods) {
  std::ranges::sort(pods,
                    [](const LocalPodPtr& a, const LocalPodPtr& b) { return api::is_older(a->metadata, b->metadata); });
  return pods;
}

}  // namespace

Runtime::Runtime(const kube::Client& client, Folders folders, std::string container_tool,
                 std::function<bool(const std::string&)> is_in_use)
    : client_(client),
      folders_(std::move(folders)),
      container_tool_(std::move(container_tool)),
      is_in_use_(std::move(is_in_use)),
      pods_(client, kube::pods,
            {.on_change = [this](const LocalPod& pod) { queue_.add(pod.metadata.key); },
             .on_synced = [this] { queue_.add({}); }}),
      loop_(std::in_place, queue_,
            kube::ControlLoop::Options{.name = "pod",
                                       .caches = {&pods_},
                                       .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) {
                                         return reconcile(key);
                                       }}) {}

Runtime::~Runtime() {
  loop_.reset();
  for (auto& [key, worker] : workers_) worker.stop(Clock::now() + stop_time);
  while (!workers_.empty()) {
    const fs::path folder = workers_.begin()->second.sandbox().folder();
    workers_.erase(workers_.begin());
    release_memory_volumes(folder);
  }
}

Result<> Runtime::reconcile(const ObjectKey& key) {
  if (!std::exchange(has_resumed_, true)) resume();
  const LocalPodPtr pod = pods_.get(key);
  if (const auto found = workers_.find(key); found != workers_.end()) {
    PodWorker& worker = found->second;
    const bool is_same = pod && pod->metadata.uid == worker.sandbox().pod.metadata.uid;
    const bool is_wanted = is_same && !pod->metadata.is_deleting();
    if (!is_wanted) drain_and_stop(worker, is_same ? pod.get() : nullptr);
    if (is_wanted || !worker.has_finished()) {
      return is_same ? write_status(*pod, worker.status(pod->conditions, WallClock::now())) : Result<>();
    }
    release(key);
  }
  if (!pod) return {};
  if (!pod->metadata.is_deleting()) return pod->has_ended ? Result<>() : start(*pod);
  remove_pod_files(folders_.pod(pod->metadata.uid));
  return kube::ignore_missing(client_.remove(kube::pods, key, {.grace_seconds = 0, .uid = pod->metadata.uid}));
}

Result<> Runtime::start(const LocalPod& pod) {
  const ObjectKey& key = pod.metadata.key;
  const Result<GpuGrant> grant = find_devices(pod);
  if (!grant) {
    queue_.add(key, unscheduled_retry_interval);
    const Condition unscheduled{"PodScheduled", false, "Unschedulable", grant.error().text()};
    if (pod.conditions.get(unscheduled.type).message == unscheduled.message) return {};
    TRY(write_status(
        pod, {{"phase", "Pending"},
              {"conditions", Json::array({api::write_condition(unscheduled, pod.conditions, WallClock::now())})}}));
    kube::record_event(client_, pod.metadata, kube::Severity::warning, "FailedScheduling", unscheduled.message);
    return {};
  }
  PodSandbox sandbox{client_, folders_, pod, choose_address(), *grant, container_tool_};
  workers_.try_emplace(key, std::move(sandbox), [this, key] { queue_.add(key); });
  queue_.add(key);
  return {};
}

Result<GpuGrant> Runtime::find_devices(const LocalPod& pod) {
  if (!asks_for_devices(pod)) return GpuGrant();
  // nvidia-smi can take seconds, so it is not run until a pod needs it.
  const Result<std::vector<Gpu>> found = gpus_.empty() ? find_gpus() : gpus_;
  gpus_ = found.value_or(gpus_);
  std::vector<GpuGrant> granted;
  for (const auto& [key, worker] : workers_) {
    if (!worker.has_finished()) granted.push_back(worker.sandbox().gpus);
  }
  Result<GpuGrant> grant = assign_gpus(pod, gpus_, granted);
  if (found || !failed_with(grant, Code::unavailable)) return grant;
  return fail(grant.error())
      .next_step("{}; install NVIDIA's driver, or remove the GPU from the resources", found.error().message);
}

// At random, so that two data folders can be served on one machine. 127.0.x.x and 127.255.x.x are left alone.
std::string Runtime::choose_address() const {
  const std::string bytes = random_bytes(3);
  const auto part = [&](size_t i) { return 1 + static_cast<unsigned char>(bytes[i]) % 254; };
  std::string address = fmt::format("127.{}.{}.{}", part(0), part(1), part(2));
  const bool is_taken =
      std::ranges::any_of(workers_, [&](const auto& entry) { return entry.second.sandbox().address == address; });
  return is_taken ? choose_address() : address;
}

// `pod` is null if its object has been removed by force.
void Runtime::drain_and_stop(PodWorker& worker, const LocalPod* pod) {
  const WallTime now = WallClock::now();
  const Duration left = pod != nullptr ? pod->metadata.deletion_timestamp.value_or(now) - now : 0s;
  if (left > 0s && is_in_use_(pod->metadata.uid)) return queue_.add(pod->metadata.key, drain_check_interval);
  worker.stop(Clock::now() + std::clamp<Duration>(left, 1s, stop_time));
}

// Only now are its GPUs free, since a process holds their memory until it has gone.
void Runtime::release(const ObjectKey& key) {
  const api::OwnerReference owner = workers_.at(key).sandbox().pod.metadata.controller;
  remove_pod_files(workers_.at(key).sandbox().folder());
  workers_.erase(key);
  for (const LocalPodPtr& pod : oldest_first(pods_.all())) {
    if (!workers_.contains(pod->metadata.key)) {
      queue_.add(pod->metadata.key, pod->metadata.controller == owner ? 0s : replacement_priority_window);
    }
  }
}

// Pods that had their GPUs before a restart get them again, ahead of those that were waiting.
void Runtime::resume() {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  remove_stray_folders();
  for (const LocalPodPtr& pod : oldest_first(pods_.all())) {
    const bool was_waiting = pod->conditions.is_false("PodScheduled");
    // One that fails here is in the queue too.
    if (!was_waiting && !pod->metadata.is_deleting() && !pod->has_ended) std::ignore = start(*pod);
  }
}

Result<> Runtime::write_status(const LocalPod& pod, Json status) const {
  if (status == pod.status) return {};
  Json updated = kube::pods.stub(pod.metadata.key);
  updated["metadata"]["uid"] = pod.metadata.uid;
  updated["status"] = std::move(status);
  return kube::ignore_missing(client_.replace(kube::pods, updated, "status"));
}

// Those of pods that were deleted while they did not run, or whose clean-up a crash cut short.
void Runtime::remove_stray_folders() const {
  std::set<std::string> uids;
  for (const LocalPodPtr& pod : pods_.all()) uids.insert(pod->metadata.uid);
  std::error_code error;
  for (const fs::directory_entry& folder : fs::directory_iterator(folders_.pods(), error)) {
    if (!uids.contains(folder.path().filename())) remove_pod_files(folder);
  }
}

}  // namespace davit::standalone
