// Turns Deployments into pods.
#pragma once

#include "kube/control_loop.hpp"

namespace davit::standalone {

// Each is a process on this machine, so a slip of the finger must not start thousands.
inline constexpr std::int64_t max_pods_per_deployment = 256;

class DeploymentController {
 public:
  explicit DeploymentController(const kube::Client& client);

 private:
  Result<> reconcile(const ObjectKey& key);

  const kube::Client& client_;
  kube::WorkQueue queue_;
  kube::Cache<api::ObjectMeta> deployments_;
  kube::Cache<api::ObjectMeta> pods_;
  kube::ControlLoop loop_;
};

}  // namespace davit::standalone
