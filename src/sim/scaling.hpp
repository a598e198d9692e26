// Davit's scaler in a replay, fed by the replay's gateways as it is in production.
#pragma once

#include "sim/split_gateways.hpp"

namespace davit::sim {

// `gateways` must outlive it.
Autoscaler make_autoscaler(Gateways& gateways, scaling::Policy policy, Duration start_time);
// For a fleet of two variants, prefill and then decode, whose replicas each take as many GPUs.
Autoscaler make_autoscaler(SplitGateways& gateways, scaling::Policy policy, Duration start_time);

}  // namespace davit::sim
