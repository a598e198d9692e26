// Keeps the directory in step with the API's endpoints, pools and their pods. While the API is away, nothing changes.
#pragma once

#include <set>

#include "api/pool.hpp"
#include "gateway/roster.hpp"
#include "gateway/shared.hpp"
#include "kube/caches.hpp"
#include "kube/control_loop.hpp"
#include "kube/pod_selections.hpp"

namespace davit::gateway {

class Discovery {
 public:
  struct Options {
    // Empty for all namespaces.
    std::string space;
    // Selects the pods of all gateways, this one included, which share each limit. Empty if this one is alone.
    kube::Query peers;
    bool serves_endpoints = true;
    bool serves_pools = true;
  };

  Discovery(const kube::Client& client, Shared& shared, Options options);

  // Whether a request is, or may yet be, sent to the pod with this uid.
  [[nodiscard]] bool uses(const std::string& pod_uid) const { return roster_.uses(pod_uid); }

 private:
  struct Draft;
  // What lasts of an InferencePool from one directory to the next.
  struct KnownPool {
    std::shared_ptr<Pool> pool = std::make_shared<Pool>();
    // As last listed, so that they stay known while no replica is ready.
    Catalogue catalogue;
  };

  [[nodiscard]] kube::Cache::Options watching(kube::Query query, std::function<void(Json&)> trim);
  [[nodiscard]] std::vector<const kube::Cache*> required_caches() const;

  void rebuild();
  void add_endpoint(const Json& object, Draft& draft);
  void add_pool(const api::Pool& spec, Draft& draft);
  bool enrol(const Json& pod, std::span<const std::uint16_t> ports, const std::shared_ptr<Pool>& pool, Member& member,
             Catalogue& listed);
  [[nodiscard]] std::uint32_t count_gateways() const;
  void report_shadowed(const Directory& directory);

  Shared& shared_;
  Options options_;
  // By namespace and model.
  std::map<Key, std::shared_ptr<Pool>> endpoint_pools_;
  std::map<Key, KnownPool> inference_pools_;
  std::set<std::string> complaints_;

  kube::WorkQueue queue_;
  Roster roster_;
  kube::Caches endpoints_;
  kube::Caches pods_;
  kube::Caches peers_;
  kube::Caches pools_;
  kube::Caches companions_;
  kube::PodSelections selections_;
  kube::ControlLoop loop_;
};

}  // namespace davit::gateway
