// Runs the API's pods as processes or containers, where and when its scheduler says: the kubelet of one machine.
#pragma once

#include "api/deployment.hpp"
#include "kube/control_loop.hpp"
#include "standalone/pods/pod_worker.hpp"
#include "standalone/scheduler/scheduler.hpp"

namespace davit::standalone {

// The address of a pod that others must know before it runs, such as a group's leader.
std::string address_for(const std::string& uid);

class Runtime {
 public:
  // A pod that is leaving is left running for as long as `is_in_use` says so of its uid. That is bounded by its grace
  // period, unless it only makes room for another model.
  Runtime(const kube::Client& client, Folders folders, std::string container_tool,
          std::function<bool(const std::string&)> is_in_use, const Scheduler::Options& scheduling);
  // Stops every pod. Their objects and folders stay, for the next start.
  ~Runtime();

  [[nodiscard]] std::string gauges() const { return scheduler_.gauges(); }

 private:
  using Worker = std::unique_ptr<PodWorker>;

  Result<> reconcile(const ObjectKey& key);
  Result<> follow(PodWorker& worker, const LocalPod& pod);
  bool retire(Worker& worker, const LocalPod* pod);
  [[nodiscard]] bool is_needed(const api::ObjectMeta& pod) const;
  bool put_to_sleep(PodWorker& worker);
  void release(PodWorker& worker, bool is_replaced);
  [[nodiscard]] std::optional<api::Deployment> deployment_of(const api::ObjectMeta& pod) const;

  Result<> schedule();
  void follow_warm_engines();
  void start(const Scheduler::Orders::Start& order);
  void wake(const Scheduler::Orders::Start& order);
  [[nodiscard]] Result<> report_wait(const LocalPod& pod, const std::string& reason) const;
  [[nodiscard]] bool any_worker(const std::function<bool(const PodWorker&)>& test) const;
  [[nodiscard]] std::string choose_address() const;

  [[nodiscard]] Result<> write_status(const LocalPod& pod, Json status) const;
  void resume();

  const kube::Client& client_;
  Folders folders_;
  std::string container_tool_;
  std::function<bool(const std::string&)> is_in_use_;
  scaling::SwapChannel& swaps_;
  kube::WorkQueue queue_;
  // These belong to the loop's one worker.
  Scheduler scheduler_;
  std::map<ObjectKey, Worker> workers_;
  // By id. They have no pod.
  std::map<std::string, Worker> warm_engines_;
  TimePoint deployments_checked_at_;
  bool has_resumed_ = false;
  kube::Cache<LocalPod> pods_;
  std::optional<kube::ControlLoop> loop_;
};

}  // namespace davit::standalone
