// An endpoint's status. It holds only upstream's fields, since upstream's clients refuse any other.
#pragma once

#include "controllers/endpoint/state.hpp"
#include "controllers/exposure/report.hpp"

namespace davit::controllers::endpoint {

// What a reconcile has found, beyond the pods and the Deployment.
struct StatusInputs {
  State state;
  std::vector<Condition> advisories;
  // Why an engine's metrics cannot be read; empty if they can.
  std::string metrics_error;
  exposure::Report exposure_report;
};

// Equal to the config's present status when nothing has changed.
Json render_status(const api::EndpointConfig& config, const StatusInputs& inputs, const ObservedRoles& roles,
                   WallTime now);

}  // namespace davit::controllers::endpoint
