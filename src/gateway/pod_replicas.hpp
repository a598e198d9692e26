// Turns the pods that serve into replicas: where each engine answers, and how it must be called.
#pragma once

#include "gateway/roster.hpp"
#include "kube/caches.hpp"

namespace davit::gateway {

routing::Strategy strategy_of(const api::Endpoint& endpoint);

class PodReplicas {
 public:
  // `home_ns` is where the operator leaves engines' keys. `on_key` is called when one of those has changed.
  PodReplicas(const kube::Client& client, const std::string& home_ns, bool is_needed, std::function<void()> on_key);

  struct Enrolment {
    const std::shared_ptr<Pool>& pool;
    // These two gain the pod's replicas, and their models.
    Member& member;
    Catalogue& listed;
    // Called on another thread when a replica's models have changed.
    std::function<void()> on_change;
  };
  // For a pod that api::trim_serving_pod has trimmed. False if some engine has yet to answer.
  bool enrol(const Json& pod, std::span<const std::uint16_t> ports, const Enrolment& enrolment);

  [[nodiscard]] Roster& roster() { return roster_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] const kube::Caches& keys() const { return keys_; }

 private:
  Roster roster_;
  kube::Caches keys_;
};

}  // namespace davit::gateway
