#include "standalone/pods/runtime.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <set>

#include "api/group.hpp"
#include "base/catching.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/log.hpp"
#include "kube/events.hpp"
#include "standalone/deployments/plan.hpp"
#include "standalone/pods/pod_files.hpp"
#include "standalone/scheduler/memory.hpp"

namespace davit::standalone {
namespace {

// From TERM to KILL, for a pod that has been drained and so has nothing left to finish.
constexpr Duration stop_time = 10s;
constexpr Duration drain_check_interval = 5ms;
// As when the system has refused a thread.
constexpr Duration start_retry_interval = 1s;
constexpr Duration deployment_check_interval = 1s;

// Any other key in the queue is a pod's.
const ObjectKey whole_machine;

using LocalPodPtr = std::shared_ptr<const LocalPod>;

bool is_current(const api::ObjectMeta& pod, const std::optional<api::Deployment>& deployment) {
  return deployment && template_hash(*deployment) == pod.label(template_label);
}

// 127.0.x.x and 127.255.x.x are left alone.
std::string loopback_address(std::string_view bytes) {
  const auto part = [&](size_t i) { return 1 + static_cast<unsigned char>(bytes[i]) % 254; };
  return fmt::format("127.{}.{}.{}", part(0), part(1), part(2));
}

}  // namespace

std::string address_for(const std::string& uid) { return loopback_address(hmac_sha256(uid, "address")); }

Runtime::Runtime(const kube::Client& client, Folders folders, std::string container_tool,
                 std::function<bool(const std::string&)> is_in_use, const Scheduler::Options& scheduling)
    : client_(client),
      folders_(std::move(folders)),
      container_tool_(std::move(container_tool)),
      is_in_use_(std::move(is_in_use)),
      swaps_(scheduling.swaps),
      scheduler_(scheduling),
      pods_(client, kube::pods,
            {.on_change = [this](const LocalPod& pod) { queue_.add(pod.metadata.key); },
             .on_synced = [this] { queue_.add(whole_machine); }}),
      loop_(std::in_place, queue_,
            kube::ControlLoop::Options{.name = "pod",
                                       .caches = {&pods_},
                                       .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) {
                                         if (!std::exchange(has_resumed_, true)) resume();
                                         return key == whole_machine ? schedule() : reconcile(key);
                                       }}) {
  swaps_.on_claims([this] { queue_.add(whole_machine); });
}

Runtime::~Runtime() {
  swaps_.on_claims({});
  loop_.reset();
  std::vector<Worker> all;
  for (auto& [key, worker] : workers_) all.push_back(std::move(worker));
  for (auto& [id, worker] : warm_engines_) all.push_back(std::move(worker));
  for (const Worker& worker : all) worker->stop(Clock::now() + stop_time);
  for (Worker& worker : all) {
    const fs::path folder = worker->sandbox().folder();
    worker.reset();
    release_memory_volumes(folder);
  }
}

Result<> Runtime::reconcile(const ObjectKey& key) {
  const LocalPodPtr pod = pods_.get(key);
  if (const auto found = workers_.find(key); found != workers_.end()) {
    Worker& worker = found->second;
    const bool is_same = pod && pod->metadata.uid == worker->pod()->uid;
    if (is_same && !pod->metadata.is_deleting()) return follow(*worker, *pod);
    if (!retire(worker, is_same ? pod.get() : nullptr)) {
      // Another pod waits for this one to go, and would wait for the write too.
      if (!is_same || scheduler_.is_swapped_out(worker->id())) return {};
      return write_status(*pod, worker->status(pod->conditions, WallClock::now()));
    }
    workers_.erase(found);
    // Its room is given away before its object is removed. The queue's next pass reports any failure.
    std::ignore = schedule();
  }
  queue_.add(whole_machine);
  if (pod && !pod->metadata.is_deleting() && !pod->has_ended) {
    if (!pod->spec.has_scheduling_gates) scheduler_.add_waiter(pod, false, Clock::now());
    return {};
  }
  scheduler_.remove_waiter(key);
  if (!pod || !pod->metadata.is_deleting()) return {};
  const auto has_its_folder = [&](const PodWorker& worker) { return worker.id() == pod->metadata.uid; };
  if (!any_worker(has_its_folder)) remove_pod_files(folders_.pod(pod->metadata.uid));
  return kube::ignore_missing(client_.remove(kube::pods, key, {.grace_seconds = 0, .uid = pod->metadata.uid}));
}

Result<> Runtime::follow(PodWorker& worker, const LocalPod& pod) {
  worker.ephemeral_containers().start_new(pod);
  const Phase phase = worker.phase();
  const bool is_new = scheduler_.observe(worker.id(), phase, Clock::now());
  if (is_new) queue_.add(whole_machine);
  Result<> written = write_status(pod, worker.status(pod.conditions, WallClock::now()));
  if (is_new && phase == Phase::serving && ram_requested_by(pod) == 0) {
    std::uint64_t resident = 0;
    for (const pid_t shim : worker.processes()) resident += ProcessMemory::below(shim).resident;
    scheduler_.observe_ram(worker.id(), resident);
  }
  return written;
}

// True once its pod can go. `pod` is null if its object has been removed by force.
bool Runtime::retire(Worker& worker, const LocalPod* pod) {
  const std::string id = worker->id();
  const api::ObjectMeta own = *worker->pod();
  if (scheduler_.observe(id, Phase::leaving, Clock::now())) queue_.add(whole_machine);
  const bool is_swapped_out = scheduler_.is_swapped_out(id);
  if (worker->has_finished()) {
    const std::optional<api::Deployment> deployment = is_swapped_out ? std::nullopt : deployment_of(own);
    release(*worker, deployment && deployment->spec.replicas > 0);
    return true;
  }
  const WallTime now = WallClock::now();
  const Duration left = pod != nullptr ? pod->metadata.deletion_timestamp.value_or(now) - now : 0s;
  const bool is_in_use = pod != nullptr && is_needed(own);
  if (is_in_use && (left > 0s || (is_swapped_out && deployment_of(own)))) {
    queue_.add(own.key, left > 0s ? drain_check_interval : deployment_check_interval);
    return false;
  }
  if (pod != nullptr && !is_in_use && put_to_sleep(*worker)) {
    warm_engines_[id] = std::move(worker);
    return true;
  }
  worker->stop(Clock::now() + std::clamp<Duration>(left, 1s, stop_time));
  return false;
}

// A group's worker has a part in every request that its leader has.
bool Runtime::is_needed(const api::ObjectMeta& pod) const {
  if (!api::is_group_worker(pod)) return is_in_use_(pod.uid);
  const LocalPodPtr leader = pods_.get({pod.key.ns, pod.controller.name});
  return leader && leader->conditions.is_true(api::group_condition) && workers_.contains(leader->metadata.key);
}

// A pod that was deleted for any reason but sleep may be so in order to get a new process.
bool Runtime::put_to_sleep(PodWorker& worker) {
  WarmSleep* engine = worker.warm_sleep();
  if (engine == nullptr || worker.phase() != Phase::serving) return false;
  const std::optional<api::Deployment> deployment = deployment_of(*worker.pod());
  if (!is_current(*worker.pod(), deployment)) return false;
  if (deployment->spec.replicas > 0 && !scheduler_.is_swapped_out(worker.id())) return false;
  const auto order =
      scheduler_.plan_sleep(worker.id(), engine->mode(), size_of_weights(worker.sandbox()), Clock::now());
  if (!order) return false;
  engine->sleep(order->level, order->timeout);
  worker.ephemeral_containers().clear();
  return true;
}

// Only now are its GPUs free, since a process holds their memory until it has gone.
void Runtime::release(PodWorker& worker, bool is_replaced) {
  scheduler_.remove(worker.id(), is_replaced, Clock::now());
  remove_pod_files(folders_.pod(worker.pod()->uid));
  remove_pod_files(worker.sandbox().folder());
}

std::optional<api::Deployment> Runtime::deployment_of(const api::ObjectMeta& pod) const {
  if (pod.controller.kind != "Deployment") return std::nullopt;
  const Result<Json> object = client_.get(kube::deployments, {pod.key.ns, pod.controller.name});
  if (!object) return std::nullopt;
  api::Deployment deployment = api::Deployment::read(*object);
  if (deployment.metadata.uid != pod.controller.uid || deployment.metadata.is_deleting()) return std::nullopt;
  return deployment;
}

Result<> Runtime::schedule() {
  follow_warm_engines();
  const Scheduler::Orders orders = scheduler_.schedule(Clock::now());
  if (orders.recheck) queue_.add(whole_machine, *orders.recheck);
  for (const auto& [id, reason] : orders.stops) {
    PodWorker& engine = *warm_engines_.at(id);
    log::info("{}/{}: its engine leaves warm sleep and stops, because {}", engine.pod()->key.ns,
              engine.pod()->controller.name, reason);
    engine.stop(Clock::now());
  }
  for (const Scheduler::Orders::Start& order : orders.starts) {
    const api::ObjectMeta& pod = order.pod->metadata;
    const Result<> started = catching([&] { order.warm_engine.empty() ? start(order) : wake(order); });
    queue_.add(pod.key, started ? 0s : start_retry_interval);
    if (started) continue;
    log::warning("cannot start {}: {}", pod.key.text(), started.error().text());
    if (order.warm_engine.empty()) scheduler_.remove(pod.uid, false, Clock::now());
  }
  for (const auto& [pod, reason] : orders.waits) TRY(report_wait(*pod, reason));
  return {};
}

void Runtime::follow_warm_engines() {
  const TimePoint now = Clock::now();
  const bool is_check_due = now >= deployments_checked_at_ + deployment_check_interval;
  if (is_check_due) deployments_checked_at_ = now;
  std::erase_if(warm_engines_, [&](const auto& entry) {
    PodWorker& engine = *entry.second;
    if (engine.has_finished()) {
      release(engine, false);
      return true;
    }
    if (is_check_due && !is_current(*engine.pod(), deployment_of(*engine.pod()))) engine.stop(now);
    scheduler_.observe(engine.id(), engine.phase(), now);
    return false;
  });
}

void Runtime::start(const Scheduler::Orders::Start& order) {
  const api::ObjectMeta& pod = order.pod->metadata;
  const std::string address = api::group_size_of(pod) > 1 ? address_for(pod.uid) : choose_address();
  PodSandbox sandbox{client_, folders_, *order.pod, address, order.gpus, container_tool_};
  const auto on_change = [this](const ObjectKey& key) { queue_.add(key); };
  workers_.emplace(pod.key, std::make_unique<PodWorker>(std::move(sandbox), on_change));
}

void Runtime::wake(const Scheduler::Orders::Start& order) {
  const api::ObjectMeta& pod = order.pod->metadata;
  Worker& engine = warm_engines_.at(order.warm_engine);
  // If it has died this very moment, the pod waits again.
  if (!engine->wake_for(pod)) return;
  // That is where the pod's logs are looked for.
  std::error_code ignored;
  fs::create_directory_symlink(engine->id(), folders_.pod(pod.uid), ignored);
  workers_[pod.key] = std::move(engine);
  warm_engines_.erase(order.warm_engine);
}

Result<> Runtime::report_wait(const LocalPod& pod, const std::string& reason) const {
  const Condition unscheduled{"PodScheduled", false, "Unschedulable", reason};
  if (pod.conditions.get(unscheduled.type).message == reason) return {};
  TRY(write_status(
      pod, {{"phase", "Pending"},
            {"conditions", Json::array({api::write_condition(unscheduled, pod.conditions, WallClock::now())})}}));
  kube::record_event(client_, pod.metadata, kube::Severity::warning, "FailedScheduling", reason);
  return {};
}

bool Runtime::any_worker(const std::function<bool(const PodWorker&)>& test) const {
  const auto passes = [&](const auto& entry) { return test(*entry.second); };
  return std::ranges::any_of(workers_, passes) || std::ranges::any_of(warm_engines_, passes);
}

// At random, so that two data folders can be served on one machine.
std::string Runtime::choose_address() const {
  std::string address = loopback_address(random_bytes(3));
  const auto has_it = [&](const PodWorker& worker) { return worker.sandbox().address == address; };
  return any_worker(has_it) ? choose_address() : address;
}

Result<> Runtime::write_status(const LocalPod& pod, Json status) const {
  // Others write the conditions of its gates, and so may have changed them since.
  for (const std::string& gate : pod.spec.readiness_gates) {
    const Json& condition = find_item(list_at(pod.status, "conditions"), "type", gate);
    if (!condition.is_null()) status["conditions"].push_back(condition);
  }
  if (status == pod.status) return {};
  Json updated = kube::pods.stub(pod.metadata.key);
  if (!pod.spec.readiness_gates.empty()) updated["metadata"]["resourceVersion"] = pod.metadata.resource_version;
  updated["metadata"]["uid"] = pod.metadata.uid;
  updated["status"] = std::move(status);
  return kube::ignore_missing(client_.replace(kube::pods, updated, "status"));
}

// Pods that had their room before a restart get it again, ahead of those that were waiting. Folders go whose pods were
// deleted while they did not run, or whose clean-up a crash cut short, and so do the links of warm sleep.
void Runtime::resume() {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::vector<LocalPodPtr> pods = pods_.all();
  std::ranges::sort(pods, api::is_older, &LocalPod::metadata);
  std::set<std::string> uids;
  for (const LocalPodPtr& pod : pods) {
    uids.insert(pod->metadata.uid);
    if (pod->metadata.is_deleting() || pod->has_ended || pod->spec.has_scheduling_gates) continue;
    scheduler_.add_waiter(pod, !pod->conditions.is_false("PodScheduled"), Clock::now());
  }
  std::error_code error;
  for (const fs::path& folder : entries_of(folders_.pods())) {
    if (!uids.contains(folder.filename()) || fs::is_symlink(folder, error)) remove_pod_files(folder);
  }
}

}  // namespace davit::standalone
