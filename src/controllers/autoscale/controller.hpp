// Sets the replica counts of everything that has an autoScalingSpec or a VariantAutoscaling. Models compete for GPUs,
// so all are sized in one round: each second, and at once when a gateway holds a request. A round waits
// for no call, so that what is slow for one model delays no other.
#pragma once

#include "base/mark_sweep_map.hpp"
#include "base/notifier.hpp"
#include "controllers/autoscale/demand_sizer.hpp"
#include "controllers/autoscale/gateway_scaler.hpp"
#include "controllers/autoscale/status_reporter.hpp"
#include "controllers/autoscale/swap_ceilings.hpp"
#include "scaling/gpu_sharing.hpp"

namespace davit::controllers::autoscale {

// Works from construction on.
class Controller {
 public:
  Controller(const kube::Client& client, Options options, AutoscalerReports& autoscaler_reports, EngineKeys& keys);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

 private:
  void run();
  void run_round(const RoundInputs& round);
  void resolve_targets(std::vector<Workload>& workloads, TimePoint now);
  void size(std::vector<Workload>& workloads, const RoundInputs& round);
  DemandSizer& sizer_of(const PoolKey& pool) { return demand_sizers_.get(pool, calls_, pool); }
  // Those that must stay in the rounds.
  std::set<ObjectKey> busy_models(const std::vector<Workload>& workloads, const RoundInputs& round);

  Options options_;
  AutoscalerReports& autoscaler_reports_;
  Notifier wakeup_;
  ApiCalls calls_;
  WorkloadLister lister_;
  DemandFeed feed_;
  MetricClient metric_client_;
  FindByEndpointName by_endpoint_name_;

  // These belong to the thread. What a round does not use is dropped at its end.
  ScaleTargets targets_;
  MarkSweepMap<PoolKey, DemandSizer> demand_sizers_;
  MarkSweepMap<std::string, TriggerSizer> trigger_sizers_;
  scaling::GpuSharing gpu_sharing_;
  std::optional<SwapCeilings> swap_ceilings_;
  Actuator actuator_;
  GatewayScaler gateway_scaler_;
  StatusReporter reporter_;
  metrics::LatencyHistogram round_durations_;
  std::jthread thread_;
};

}  // namespace davit::controllers::autoscale
