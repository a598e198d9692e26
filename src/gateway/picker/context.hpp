// What the endpoint picker has in common with the gateway beside it.
#pragma once

#include "base/atomic_value.hpp"
#include "gateway/request/body_budget.hpp"
#include "gateway/telemetry/telemetry.hpp"
#include "gateway/upstream/route_table.hpp"

namespace davit::gateway::picker {

// All of it must outlive the picker.
struct Context {
  const Settings& settings;
  const AtomicValue<RouteTable>& routes;
  BodyBudget& body_budget;
  Telemetry& telemetry;
  const std::atomic<bool>& is_draining;
  // Whether the routes are known, and what the peers know.
  std::function<bool()> has_caught_up;
};

}  // namespace davit::gateway::picker
