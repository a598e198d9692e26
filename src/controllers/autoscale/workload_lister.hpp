// Watches the objects that ask for scaling, and lists the workloads that a round must size.
#pragma once

#include "controllers/autoscale/awake_models.hpp"
#include "controllers/autoscale/demand_feed.hpp"
#include "controllers/autoscale/options.hpp"
#include "controllers/autoscale/workload.hpp"
#include "kube/caches.hpp"

namespace davit::controllers::autoscale {

class WorkloadLister {
 public:
  struct Snapshot {
    // A target's count belongs to the first of a foreign scaler, its oldest VariantAutoscaling, and its
    // autoScalingSpec.
    std::vector<Workload> workloads;
    // The models that are awake, and the endpoints that have changed since the last snapshot.
    AwakeModels::Snapshot awake;
    std::vector<api::ForeignScalerPtr> foreign_scalers;
  };

  WorkloadLister(const kube::Client& client, const Options& options);

  void wait_until_synced(const std::stop_token& stop) const;
  // Wakes the models that have traffic, and leaves out those that sleep.
  Snapshot list(const GatewayReports& reports);
  // To be called each second. Gives the endpoints of those of `models` that have not been busy for a while, and now
  // sleep.
  std::set<ObjectKey> put_idle_to_sleep(const std::set<ObjectKey>& models, const std::set<ObjectKey>& busy);

  // Both are null if there is none.
  [[nodiscard]] ScaledEndpointPtr by_deployment(const ObjectKey& key) const;
  [[nodiscard]] ScaledEndpointPtr by_endpoint_name(const ObjectKey& name) const;
  // The endpoints that have an intelligentRoutingSpec.autoScalingSpec.
  [[nodiscard]] std::vector<ScaledEndpointPtr> endpoints_scaling_gateways() const;
  [[nodiscard]] kube::Resource resource_of(const api::VariantAutoscaling& variant) const {
    return variants_.resource_of(variant.metadata);
  }

 private:
  void wake_endpoint(const ObjectKey& deployment);
  [[nodiscard]] Workload workload_of(const api::VariantAutoscalingPtr& variant) const;

  AwakeModels awake_;
  kube::Caches<ScaledEndpoint> endpoints_;
  kube::Caches<api::VariantAutoscaling> variants_;
  kube::Caches<api::ForeignScaler> foreign_scalers_;
  // Those beside the gateways, where that is not the namespace that is served.
  kube::Caches<api::ForeignScaler> own_scalers_;
};

}  // namespace davit::controllers::autoscale
