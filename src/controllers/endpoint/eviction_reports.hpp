// Why kubelets have evicted or refused an endpoint's pods. A pod whose engine exits cleanly at the eviction counts as
// having succeeded, and loses the reason from its status, so its Events are read then.
#pragma once

#include <mutex>

#include "api/pod.hpp"
#include "kube/client.hpp"

namespace davit::controllers::endpoint {

class EvictionReports {
 public:
  explicit EvictionReports(const kube::Client& client) : client_(client) {}

  // Puts the reason in each such pod's status, and records an Event for each new one. Kubernetes keeps ended pods for
  // long, so those that ended over an hour ago are dropped. Only one thread at a time may ask about an endpoint.
  void explain(const api::ObjectMeta& endpoint, api::Pods& pods, WallTime now);
  void forget(const ObjectKey& endpoint);

 private:
  [[nodiscard]] Result<api::PodPtr> with_reason(const api::PodPtr& pod) const;

  const kube::Client& client_;
  std::mutex mutex_;
  // By endpoint, and then by the pod's uid.
  std::map<ObjectKey, std::map<std::string, api::PodPtr>> explained_;
};

}  // namespace davit::controllers::endpoint
