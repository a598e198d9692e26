// Turns the pods that serve into replicas: where each engine answers, and how it must be called.
#pragma once

#include "api/pod.hpp"
#include "gateway/discovery/pod_hardware.hpp"
#include "gateway/discovery/replica_registry.hpp"
#include "kube/caches.hpp"

namespace davit::gateway {

routing::Strategy strategy_of(const api::Endpoint& endpoint);

class PodReplicas {
 public:
  // `home_ns` is where the operator leaves engines' keys. `on_key` is called when one of those has changed.
  PodReplicas(const kube::Client& client, ReplicaRegistry& registry, PodHardware& hardware, const std::string& home_ns,
              bool is_needed, std::function<void()> on_key);

  struct Target {
    const std::shared_ptr<Pool>& pool;
    // These two gain the pod's replicas, and their models.
    PoolMember& member;
    ModelList& listed;
    // Called on another thread when a replica's models have changed.
    std::function<void()> on_change;
  };
  // For a pod that is ready, though it may be leaving. False if some engine has yet to answer.
  bool add(const api::Pod& pod, std::span<const std::uint16_t> ports, const Target& target, bool speaks_h2c = false);

  // For any pod of the member's, ready or not, and before `add`. Until `forget_owners`, a pod's hardware is that of the
  // first member that has it.
  void add_hardware(const api::Pod& pod, PoolMember& member);
  void forget_owners() { owners_.clear(); }
  [[nodiscard]] std::vector<const kube::Informer*> informers() const { return keys_.informers(); }

 private:
  ReplicaRegistry& registry_;
  PodHardware& hardware_;
  // By the pod's uid.
  std::map<std::string, std::pair<EndpointPtr, Hardware>> owners_;
  kube::Caches<Json> keys_;
};

}  // namespace davit::gateway
