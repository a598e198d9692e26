// Keeps the directory in step with the API's endpoints, pools and their pods. While the API is away, nothing changes.
#pragma once

#include <set>

#include "api/pool.hpp"
#include "gateway/draft.hpp"
#include "gateway/pod_replicas.hpp"
#include "gateway/shared.hpp"
#include "kube/caches.hpp"
#include "kube/control_loop.hpp"
#include "kube/pod_selections.hpp"

namespace davit::gateway {

class Discovery {
 public:
  struct Options {
    // Empty for all namespaces.
    std::string ns;
    // Selects the pods of all gateways, this one included, which share each limit. Empty if this one is alone.
    kube::Query peers;
    // Where the operator leaves the names and certificates of endpoints.
    std::string home_ns;
    bool serves_endpoints = true;
    bool serves_pools = true;
    bool serves_variants = true;
  };

  Discovery(const kube::Client& client, Shared& shared, Options options);

  // Whether a request is, or may yet be, sent to the pod with this uid.
  [[nodiscard]] bool uses(const std::string& pod_uid) const { return replicas_.roster().uses(pod_uid); }

 private:
  // What lasts of an InferencePool from one directory to the next.
  struct KnownPool {
    std::shared_ptr<Pool> pool;
    // As last listed, so that they stay known while no replica is ready, each with the time that it first was.
    std::map<std::string, WallTime> models;
    std::shared_ptr<const Catalogue> listed;
  };
  struct KnownEndpoint {
    std::string version;
    bool is_deleting = false;
    // Without replicas.
    Member member;
    std::shared_ptr<const Policy> policy;
    bool captures = false;
    std::uint64_t engine_hash = 0;
  };

  [[nodiscard]] kube::Cache::Options watching(kube::Query query, std::function<void(Json&)> trim);
  // Null if there is none.
  [[nodiscard]] kube::Object find_endpoint(const ObjectKey& key) const;
  [[nodiscard]] std::vector<const kube::Cache*> required_caches() const;

  void rebuild();
  // False if the change to this endpoint takes a rebuild.
  bool refresh(const ObjectKey& key);
  std::vector<KnownEndpoint*> endpoints_oldest_first();
  bool read_endpoint(const ObjectKey& key);
  Member enrol_pods(KnownEndpoint& known, const std::shared_ptr<Pool>& pool);
  void add_endpoint(KnownEndpoint& known, Draft& draft);
  void add_domains(Directory& directory) const;
  void add_pool(const api::Pool& spec, const std::vector<api::Companion>& companions, Draft& draft);
  bool adopt_variants(const api::Pool& spec, KnownPool& known, Duration& first_token_target) const;
  void update(const Route& route, std::vector<Member> members);
  [[nodiscard]] std::uint32_t count_gateways() const;
  std::shared_ptr<Pool> make_pool();

  Shared& shared_;
  Options options_;
  // By namespace and model.
  std::map<ObjectKey, std::shared_ptr<Pool>> endpoint_pools_;
  std::map<ObjectKey, KnownEndpoint> known_endpoints_;
  std::map<ObjectKey, KnownPool> inference_pools_;
  std::set<std::string> conflicts_;

  kube::WorkQueue queue_;
  PodReplicas replicas_;
  kube::Caches endpoints_;
  kube::Caches pods_;
  kube::Caches served_names_;
  kube::Caches peers_;
  kube::Caches pools_;
  kube::Caches companions_;
  kube::Caches variants_;
  kube::PodSelections selections_;
  kube::ControlLoop loop_;
};

}  // namespace davit::gateway
