// Davit's scaler in a replay, fed by the replay's gateways as it is in production.
#pragma once

#include "sim/split_gateways.hpp"

namespace davit::sim {

// `gateways` must outlive it.
Autoscaler make_autoscaler(Gateways& gateways, scaling::Policy policy, Duration start_time);

// The two roles as variants, of which either may grow to all the replicas.
std::vector<VariantSpec> roles_of(const Profile& engine, int prefill_replicas, int replicas, Duration start_time);
// For such a fleet.
Autoscaler make_autoscaler(SplitGateways& gateways, scaling::Policy policy, Duration start_time);

}  // namespace davit::sim
