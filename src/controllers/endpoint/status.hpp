// An endpoint's status. It holds only upstream's fields, since upstream's clients refuse any other.
#pragma once

#include "controllers/endpoint/state.hpp"
#include "controllers/exposure/report.hpp"

namespace davit::controllers::endpoint {

struct Findings {
  State state;
  std::vector<Condition> notices;
  // Why an engine's metrics cannot be read; empty if they can.
  std::string metrics_error;
  exposure::Report exposed;
};

// Equal to the object's present status when nothing has changed.
Json render_status(const Json& object, const Findings& findings, const Observed& observed, WallTime now);

}  // namespace davit::controllers::endpoint
