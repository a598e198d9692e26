// Runs the API's pods as processes or containers: the scheduler and the kubelet of one machine.
#pragma once

#include "kube/control_loop.hpp"
#include "standalone/pods/pod_worker.hpp"

namespace davit::standalone {

class Runtime {
 public:
  // A pod that is leaving is left running, within its grace period, for as long as `is_in_use` says so of its uid.
  Runtime(const kube::Client& client, Folders folders, std::string container_tool,
          std::function<bool(const std::string&)> is_in_use);
  // Stops every pod. Their objects and folders stay, for the next start.
  ~Runtime();

 private:
  Result<> reconcile(const ObjectKey& key);
  Result<> start(const LocalPod& pod);
  [[nodiscard]] Result<GpuGrant> find_devices(const LocalPod& pod);
  [[nodiscard]] std::string choose_address() const;
  void drain_and_stop(PodWorker& worker, const LocalPod* pod);
  void release(const ObjectKey& key);
  [[nodiscard]] Result<> write_status(const LocalPod& pod, Json status) const;
  void resume();
  void remove_stray_folders() const;

  const kube::Client& client_;
  Folders folders_;
  std::string container_tool_;
  std::function<bool(const std::string&)> is_in_use_;
  kube::WorkQueue queue_;
  // These three belong to the loop's one worker.
  std::vector<Gpu> gpus_;
  std::map<ObjectKey, PodWorker> workers_;
  bool has_resumed_ = false;
  kube::Cache<LocalPod> pods_;
  std::optional<kube::ControlLoop> loop_;
};

}  // namespace davit::standalone
