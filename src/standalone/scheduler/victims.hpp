// Which occupants may make room for a pod, and in which order.
#pragma once

#include <span>

#include "standalone/scheduler/machine_state.hpp"

namespace davit::standalone {

struct Victim {
  const Occupant* occupant = nullptr;
  // Otherwise it is at work or starting, and the pod must wait for it.
  bool is_due = false;
};

// Whether a busy model must in time make room for it.
bool is_owed_turn(const Waiter& waiter, std::span<const Occupant* const> staying);

// Engines in warm sleep, then replicas that are idle or surplus, then those of a lower priority, then those that have
// had their turn, and last those that are not due. `staying` has none that is leaving.
std::vector<Victim> rank_victims(const Waiter& waiter, std::span<const Occupant* const> staying, TimePoint now);

// The engines in warm sleep, the quickest to start again first.
std::vector<Victim> rank_warm_engines(std::span<const Occupant* const> staying);

}  // namespace davit::standalone
