// Keeps the status of every InferencePool and of what attaches to it, and the Services that pools imply. Routing over a
// pool is the gateway's work, and does not wait for this.
#pragma once

#include <set>

#include "base/atomic_value.hpp"
#include "controllers/children.hpp"
#include "controllers/engine_keys.hpp"
#include "controllers/pool/status.hpp"
#include "controllers/pool_parents.hpp"
#include "kube/caches.hpp"
#include "kube/control_loop.hpp"
#include "kube/pods_by_selector.hpp"

namespace davit::controllers::pool {

// Works from construction on. Pools of a namespace can claim each other's pods, so a namespace is reconciled whole.
class Controller {
 public:
  // `ns` is empty for all namespaces. With `awaits_parents`, no pool's status is written before `set_parents`.
  Controller(const kube::Client& client, const std::string& ns, EngineKeys& keys, bool awaits_parents = false);

  // For one other thread.
  void set_parents(PoolParents parents);

 private:
  template <class View>
  [[nodiscard]] kube::CacheOptions<View> by_namespace(const std::string& ns);
  Result<> reconcile(const std::string& ns);
  Result<> converge(const api::InferencePool& pool, Observed observed);
  Result<> ensure_service(const api::InferencePool& pool, const Observed& observed);
  [[nodiscard]] Result<std::string> find_picker_fault(const api::InferencePool& pool) const;
  [[nodiscard]] Result<> write_status(const kube::Resource& resource, const Json& object, Json status) const;

  const kube::Client& client_;
  EngineKeys& keys_;
  // The owners of pod selections, by namespace. Only the loop's one thread uses it.
  std::map<std::string, std::set<ObjectKey>> selecting_;
  AtomicValue<PoolParents> parents_;
  const bool awaits_parents_;
  kube::WorkQueue queue_;
  kube::Caches<api::InferencePool> pools_;
  kube::Caches<api::PoolPolicy> policies_;
  kube::PodsBySelector selections_;
  Children services_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::pool
