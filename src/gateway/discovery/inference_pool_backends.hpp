// The back ends of InferencePools, which have the pods that they select and the models that those list.
#pragma once

#include "api/autoscalers.hpp"
#include "api/pool.hpp"
#include "gateway/discovery/pod_replicas.hpp"
#include "gateway/discovery/route_table_publisher.hpp"
#include "kube/pods_by_selector.hpp"

namespace davit::gateway {

class InferencePoolBackends {
 public:
  struct Options {
    bool is_enabled = true;
    // Empty for all namespaces.
    std::string ns;
    // Called on any thread when `add_to` is due.
    std::function<void()> on_change;
  };

  InferencePoolBackends(const kube::Client& client, RouteTablePublisher& publisher, PodReplicas& replicas,
                        const kube::Caches<api::VariantAutoscaling>& variants, Options options);

  void add_to(RouteTableBuilder& builder);
  [[nodiscard]] std::vector<const kube::Informer*> informers() const;

 private:
  // What lasts of an InferencePool from one route table to the next.
  struct Known {
    std::shared_ptr<Pool> pool;
    // Null unless its pods have roles.
    std::shared_ptr<Pool> prefill_pool;
    // As last listed, so that they stay known while no replica is ready, each with the time that it first was.
    std::map<std::string, WallTime> models;
    std::shared_ptr<const ModelList> listed;
    // As its replicas last showed.
    bool is_ordinary = false;
  };

  template <class T>
  [[nodiscard]] kube::CacheOptions<T> watch_options() const;
  [[nodiscard]] std::vector<std::shared_ptr<const api::InferencePool>> pools_in_force() const;
  void add_pool(const api::InferencePool& spec, const std::vector<api::PoolPolicy>& pool_policies,
                RouteTableBuilder& builder);
  // What the VariantAutoscalings that would start pods for a pool say of it.
  struct Variants {
    bool has_any = false;
    bool has_prefill = false;
  };
  Variants adopt_variants(const api::InferencePool& spec, Known& known, api::Endpoint& endpoint) const;
  // False if some engine has yet to answer.
  bool add_pods(const api::InferencePool& spec, const api::Pods& pods, api::Role role,
                const PodReplicas::Target& target);
  static void note_kind_of_pods(Known& known, const PoolMember& member, RouteTableBuilder::PoolFacts& facts);
  void remember_models(Known& known, ModelList listed, const api::Pods& pods) const;
  static void claim_models(const Known& known, const Backend& backend, const PoolMember& member,
                           RouteTableBuilder& builder);

  RouteTablePublisher& publisher_;
  PodReplicas& replicas_;
  const kube::Caches<api::VariantAutoscaling>& variants_;
  Options options_;
  std::map<ObjectKey, Known> known_;
  kube::Caches<api::InferencePool> pools_;
  kube::Caches<api::PoolPolicy> policies_;
  kube::PodsBySelector pods_;
};

}  // namespace davit::gateway
