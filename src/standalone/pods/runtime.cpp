#include "standalone/pods/runtime.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <set>

#include "api/pod.hpp"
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
constexpr Duration successors_head_start = 1s;

std::vector<kube::Object> oldest_first(std::vector<kube::Object> pods) {
  std::ranges::sort(pods, [](const kube::Object& a, const kube::Object& b) { return is_older(*a, *b); });
  return pods;
}

}  // namespace

Runtime::Runtime(const kube::Client& client, Folders folders, std::string container_tool,
                 std::function<bool(const std::string&)> is_in_use)
    : client_(client),
      folders_(std::move(folders)),
      container_tool_(std::move(container_tool)),
      is_in_use_(std::move(is_in_use)),
      pods_(
          client, kube::pods,
          {.on_change = [this](const Json& pod) { queue_.add(key_of(pod)); }, .on_synced = [this] { queue_.add({}); }}),
      loop_(std::in_place, queue_,
            kube::ControlLoop::Options{.name = "pod",
                                       .caches = {&pods_},
                                       .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) {
                                         return reconcile(key);
                                       }}) {}

Runtime::~Runtime() {
  loop_.reset();
  for (auto& [key, run] : runs_) run.stop(Clock::now() + stop_time);
  while (!runs_.empty()) {
    const fs::path folder = runs_.begin()->second.host().folder();
    runs_.erase(runs_.begin());
    release_memory_volumes(folder);
  }
}

Result<> Runtime::reconcile(const ObjectKey& key) {
  if (!std::exchange(has_resumed_, true)) resume();
  const kube::Object pod = pods_.get(key);
  if (const auto found = runs_.find(key); found != runs_.end()) {
    PodRun& run = found->second;
    const bool is_same = pod && uid_of(*pod) == uid_of(run.host().pod);
    const bool is_wanted = is_same && !is_deleting(*pod);
    if (!is_wanted) wind_down(run, is_same ? pod : nullptr);
    if (is_wanted || !run.has_finished()) {
      return is_same ? write_status(*pod, run.status(*pod, WallClock::now())) : Result<>();
    }
    release(key);
  }
  if (!pod) return {};
  if (!is_deleting(*pod)) return api::has_ended(*pod) ? Result<>() : start(*pod);
  remove_pod_files(folders_.pod(uid_of(*pod)));
  return kube::ignore_missing(client_.remove(kube::pods, key, {.grace_seconds = 0, .uid = uid_of(*pod)}));
}

Result<> Runtime::start(const Json& pod) {
  const ObjectKey key = key_of(pod);
  const Result<GpuGrant> grant = find_devices(pod);
  if (!grant) {
    queue_.add(key, unscheduled_retry_interval);
    const Condition unscheduled{"PodScheduled", false, "Unschedulable", grant.error().text()};
    if (text_at(condition_of(pod, unscheduled.type), "message") == unscheduled.message) return {};
    TRY(write_status(pod, {{"phase", "Pending"},
                           {"conditions", Json::array({write_condition(unscheduled, pod, WallClock::now())})}}));
    kube::record_event(client_, pod, kube::Severity::warning, "FailedScheduling", unscheduled.message);
    return {};
  }
  PodHost host{client_, folders_, pod, *grant, container_tool_};
  host.pod["status"] = {{"podIP", choose_address(pod)}};
  runs_.try_emplace(key, std::move(host), [this, key] { queue_.add(key); });
  queue_.add(key);
  return {};
}

Result<GpuGrant> Runtime::find_devices(const Json& pod) {
  if (!asks_for_devices(pod)) return GpuGrant();
  // nvidia-smi can take seconds, so it is not run until a pod needs it.
  const Result<std::vector<Gpu>> found = gpus_.empty() ? find_gpus() : gpus_;
  gpus_ = found.value_or(gpus_);
  std::vector<GpuGrant> granted;
  for (const auto& [key, run] : runs_) {
    if (!run.has_finished()) granted.push_back(run.host().gpus);
  }
  Result<GpuGrant> grant = assign_gpus(pod, gpus_, granted);
  if (found || !failed_with(grant, Code::unavailable)) return grant;
  return fail(grant.error())
      .next_step("{}; install NVIDIA's driver, or remove the GPU from the resources", found.error().message);
}

// At random, so that two data folders can be served on one machine. 127.0.x.x and 127.255.x.x are left alone.
std::string Runtime::choose_address(const Json& pod) const {
  const std::string bytes = random_bytes(3);
  const auto part = [&](size_t i) { return 1 + static_cast<unsigned char>(bytes[i]) % 254; };
  std::string address = fmt::format("127.{}.{}.{}", part(0), part(1), part(2));
  const bool is_taken =
      std::ranges::any_of(runs_, [&](const auto& entry) { return entry.second.host().address() == address; });
  return is_taken ? choose_address(pod) : address;
}

// `pod` is null if its object has been removed by force.
void Runtime::wind_down(PodRun& run, const kube::Object& pod) {
  const WallTime now = WallClock::now();
  const Duration left = pod ? parse_time(text_at(*pod, "metadata.deletionTimestamp")).value_or(now) - now : 0s;
  if (left > 0s && is_in_use_(uid_of(*pod))) return queue_.add(key_of(*pod), drain_check_interval);
  run.stop(Clock::now() + std::clamp<Duration>(left, 1s, stop_time));
}

// Only now are its GPUs free, since a process holds their memory until it has gone.
void Runtime::release(const ObjectKey& key) {
  const Json owner = controller_of(runs_.at(key).host().pod);
  remove_pod_files(runs_.at(key).host().folder());
  runs_.erase(key);
  for (const kube::Object& pod : oldest_first(pods_.all())) {
    if (!runs_.contains(key_of(*pod))) {
      queue_.add(key_of(*pod), controller_of(*pod) == owner ? 0s : successors_head_start);
    }
  }
}

// Pods that had their GPUs before a restart get them again, ahead of those that were waiting.
void Runtime::resume() {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  remove_stray_folders();
  for (const kube::Object& pod : oldest_first(pods_.all())) {
    const bool was_waiting = text_at(condition_of(*pod, "PodScheduled"), "status") == "False";
    // One that fails here is in the queue too.
    if (!was_waiting && !is_deleting(*pod) && !api::has_ended(*pod)) std::ignore = start(*pod);
  }
}

Result<> Runtime::write_status(const Json& pod, Json status) const {
  if (status == at(pod, "status")) return {};
  Json updated = kube::pods.stub(key_of(pod));
  updated["metadata"]["uid"] = uid_of(pod);
  updated["status"] = std::move(status);
  return kube::ignore_missing(client_.replace(kube::pods, updated, "status"));
}

// Those of pods that were deleted while they did not run, or whose clean-up a crash cut short.
void Runtime::remove_stray_folders() const {
  std::set<std::string> uids;
  for (const kube::Object& pod : pods_.all()) uids.insert(uid_of(*pod));
  std::error_code error;
  for (const fs::directory_entry& folder : fs::directory_iterator(folders_.pods(), error)) {
    if (!uids.contains(folder.path().filename())) remove_pod_files(folder);
  }
}

}  // namespace davit::standalone
