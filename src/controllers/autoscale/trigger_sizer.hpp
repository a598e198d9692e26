// Sizes one workload on the triggers of its autoScalingSpec.
#pragma once

#include "controllers/autoscale/round_inputs.hpp"
#include "scaling/invocation_log.hpp"
#include "scaling/trigger_rule.hpp"

namespace davit::controllers::autoscale {

// The endpoint of a namespace that has an endpointName; null if there is none.
using FindByEndpointName = std::function<ScaledEndpointPtr(const ObjectKey&)>;

// The requests that wait for an endpoint's first replica: its own, and an even share of those that any endpoint of the
// pool could serve.
double held_for(const std::string& endpoint, const scaling::Demand& pool);

// Moves the triggers that are malformed or not granted to the workload's warnings.
void drop_unusable_triggers(Workload& workload, const api::Grants& grants, const FindByEndpointName& find);

class TriggerSizer {
 public:
  // The workload has a target. If it has no endpoint, its pods are no engines, and it never sleeps.
  void size(Workload& workload, const RoundInputs& round, const FindByEndpointName& find);

 private:
  // What is kept for each trigger.
  struct TriggerState {
    api::Trigger trigger;
    std::uint64_t serial = 0;
    // For a trigger that the gateways' counts answer.
    scaling::InvocationLog log;
    TimePoint counting_since = Clock::now();
    std::optional<double> value;
    TimePoint due;
  };

  static Result<double> read_counts(TriggerState& state, const ObjectKey& endpoint, const Workload& workload,
                                    const RoundInputs& round);

  scaling::TriggerRule rule_;
  std::vector<TriggerState> triggers_;
};

}  // namespace davit::controllers::autoscale
