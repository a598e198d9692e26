// Sets the replica counts of everything that has an autoScalingSpec or a VariantAutoscaling. Models compete for GPUs,
// so all are sized in one round: each second, and at once when a gateway holds a request.
#pragma once

#include "base/doorbell.hpp"
#include "base/recurring.hpp"
#include "controllers/autoscale/awake_models.hpp"
#include "controllers/autoscale/demand_sizer.hpp"
#include "controllers/autoscale/status.hpp"
#include "controllers/autoscale/trigger_sizer.hpp"
#include "controllers/scaling_board.hpp"
#include "kube/caches.hpp"
#include "scaling/gpu_sharing.hpp"

namespace davit::controllers::autoscale {

struct Options {
  // Empty for all namespaces.
  std::string ns;
  // Where gateways register.
  std::string own_ns;
  api::Grants grants;
  bool sizes_endpoints = true;
  bool sizes_variants = true;
  // The gateways' Deployment, which intelligentRoutingSpec.autoScalingSpec sizes within these bounds; empty if none.
  std::string gateways;
  int least_gateways = 2;
  int most_gateways = 10;
};

// Works from construction on.
class Controller {
 public:
  Controller(const kube::Client& client, Options options, ScalingBoard& board, EngineKeys& keys);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

 private:
  void run();
  void run_round(const RoundInputs& round);
  void wake_endpoint(const ObjectKey& key);
  ScalingSpecs read_specs(const GatewayReports& reports);
  // Gives the endpoints of the models that have fallen asleep.
  std::set<ObjectKey> settle(const std::vector<Workload>& workloads, const RoundInputs& round);
  ScaleTarget* resolve(const api::ScaleTargetRef& reference, const RoundInputs& round,
                       std::optional<Error>& unresolved);
  void size(std::vector<Workload>& workloads, const RoundInputs& round);
  void size_gateways(const RoundInputs& round);
  void share_gpus(std::vector<Workload>& workloads, TimePoint now);
  void act(Workload& workload, TimePoint now);
  [[nodiscard]] Result<> update_variant(const Workload& workload, const ScaleHistory& history) const;
  void report(const std::vector<Workload>& workloads, const ScalingSpecs& specs,
              const std::set<ObjectKey>& fallen_asleep);

  const kube::Client& client_;
  Options options_;
  ScalingBoard& board_;
  Doorbell wakeup_;
  AwakeModels awake_;
  kube::Caches endpoints_;
  kube::Caches variants_;
  kube::Caches foreign_scalers_;
  kube::PodSelections selections_;
  DemandFeed feed_;
  MetricClient metric_client_;
  FindByEndpointName by_endpoint_name_;

  // These belong to the thread. What a round does not use is dropped at its end.
  Recurring<std::string, ScaleTarget> targets_;
  Recurring<ObjectKey, DemandSizer> demand_sizers_;
  Recurring<std::string, TriggerSizer> trigger_sizers_;
  ScaleHistories histories_;
  // The models that the present round sizes.
  std::set<ObjectKey> sized_;
  // The endpoints whose conditions it must give again, or else withdraw.
  std::set<ObjectKey> reviewed_;
  bool has_sized_gateways_ = false;
  // Those that have had their Event, by the endpoint's uid.
  std::set<std::pair<std::string, std::string>> gateway_faults_;
  scaling::GpuSharing gpus_;
  metrics::LatencyHistogram round_durations_;
  std::jthread thread_;
};

}  // namespace davit::controllers::autoscale
