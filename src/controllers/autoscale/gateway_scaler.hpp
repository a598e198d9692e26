// Sizes the gateways' Deployment. Every endpoint shares the gateways, so they get the most that any spec asks for.
#pragma once

#include "base/mark_sweep_map.hpp"
#include "controllers/autoscale/options.hpp"
#include "controllers/autoscale/trigger_sizer.hpp"

namespace davit::controllers::autoscale {

class GatewayScaler {
 public:
  GatewayScaler(ApiCalls& calls, const Options& options, ScaleTargets& targets, FindByEndpointName find)
      : calls_(calls), options_(options), targets_(targets), by_endpoint_name_(std::move(find)) {}

  // `endpoints` are those with a spec for the gateways. A foreign scaler of the Deployment is left to do the work.
  void scale(const std::vector<ScaledEndpointPtr>& endpoints, const std::vector<api::ForeignScalerPtr>& foreign_scalers,
             const RoundInputs& round);
  void sweep() { sizers_.sweep(); }

 private:
  Workload propose(const ScaledEndpointPtr& endpoint, ScaleTarget& target, const RoundInputs& round);
  void record_warnings(const std::vector<Workload>& proposals);
  void finish_write(TimePoint now);
  // True if it has the size already.
  bool resize(ScaleTarget& target, const Workload& highest, TimePoint now);

  ApiCalls& calls_;
  const Options& options_;
  ScaleTargets& targets_;
  FindByEndpointName by_endpoint_name_;
  // Both are by the endpoint's uid. The warnings are those that have had their Event.
  MarkSweepMap<std::string, TriggerSizer> sizers_;
  std::set<std::pair<std::string, std::string>> warnings_;
  // The write that is on its way, its description, and the endpoint that asked for it; null if none did.
  std::shared_future<Result<>> write_;
  std::string change_;
  std::shared_ptr<const api::ObjectMeta> asker_;
  TimePoint retry_at_;
  // True at the start, since the chart gives the Deployment no count, and after the last spec has gone, until the
  // gateways are at their minimum.
  bool is_scaling_ = true;
};

}  // namespace davit::controllers::autoscale
