// Who gets room on the machine, and who gives it up. Pods are taken in order, and each reserves the room that it waits
// for, so that a stream of small ones cannot starve a large one.
#pragma once

#include "standalone/scheduler/machine_state.hpp"

namespace davit::standalone {

// It points into the state that it was made from.
struct PlacementPlan {
  struct Placement {
    const Waiter* waiter = nullptr;
    // An error says what it lacks.
    Result<Footprint> footprint;
    // Whether that is being freed for it.
    bool is_room_coming = false;
    // Whether the waiter is to be promoted in the plans that follow.
    bool promotes = false;
  };
  struct Eviction {
    const Occupant* occupant = nullptr;
    // Null if it is only that RAM has run short.
    const Waiter* waiter = nullptr;
    bool lacks_gpus = false;
  };

  std::vector<Placement> placements;
  std::vector<Eviction> evictions;
};

PlacementPlan plan_placement(const MachineState& state, TimePoint now);

// What the replicas hold that can never be put to sleep.
std::uint64_t fixed_ram_of(const MachineState& state);

}  // namespace davit::standalone
