// What is said of a workload after a round: a VariantAutoscaling's status, and an endpoint's condition.
#pragma once

#include "controllers/autoscale/actuator.hpp"

namespace davit::controllers::autoscale {

Json render_variant_status(const Workload& workload, const ScaleHistory& history, WallTime now);
Condition endpoint_condition(const Workload& workload, const ScaleHistory& history);
Condition foreign_scaler_condition(const std::string& foreign_scaler);
}  // namespace davit::controllers::autoscale
