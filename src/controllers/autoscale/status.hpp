// What is said of a workload after a round: a VariantAutoscaling's status, and an endpoint's condition.
#pragma once

#include "controllers/autoscale/actuator.hpp"

namespace davit::controllers::autoscale {

Json render_variant_status(const Workload& workload, const ScaleHistory& history, WallTime now);
// These two speak for one of an endpoint's Deployments.
Condition role_condition(const Workload& workload, const ScaleHistory& history);
Condition foreign_scaler_condition(const std::string& foreign_scaler);
// The one condition that speaks for all of them, of which there is at least one.
Condition endpoint_condition(const std::map<api::Role, Condition>& roles);

}  // namespace davit::controllers::autoscale
