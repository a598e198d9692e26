// Davit's scaler in a replay, fed by the replay's gateways as it is in production.
#pragma once

#include "sim/gateways.hpp"

namespace davit::sim {

// `gateways` must outlive it.
Autoscaler make_autoscaler(Gateways& gateways, scaling::Policy policy, Duration start_time);

}  // namespace davit::sim
