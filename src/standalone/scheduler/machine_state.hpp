// What has room on the machine and what waits for some, as one moment's values.
#pragma once

#include "scaling/activity.hpp"
#include "scaling/swap_channel.hpp"
#include "standalone/pods/gpus.hpp"
#include "standalone/pods/phase.hpp"

namespace davit::standalone {

struct Footprint {
  GpuGrant gpus;
  std::uint64_t ram = 0;
};

// A Deployment, or a pod that has none.
struct Model {
  ObjectKey key;
  // Empty unless Davit sizes it, and only then can it be put to sleep.
  std::optional<scaling::ReplicaClaim> claim;
  // How long it takes to serve again after it has made room, and after its process has been stopped.
  Duration return_time{};
  Duration start_time{};

  [[nodiscard]] int priority() const { return claim ? claim->priority : 0; }
  [[nodiscard]] bool has_waiting_requests() const { return claim && claim->has_waiting_requests; }
};

// The processes of one pod, or of an engine in warm sleep.
struct Occupant {
  std::string id;
  Model model;
  Phase phase = Phase::initialising;
  TimePoint phase_since;
  Footprint holds;
  // What it will hold once it has fallen asleep.
  Footprint keeps;
  // Empty if the gateway sends it nothing.
  std::optional<scaling::Activity> activity;

  [[nodiscard]] bool is_warm() const { return phase == Phase::falling_asleep || phase == Phase::asleep; }
  // Whether it counts towards its model's replicas.
  [[nodiscard]] bool is_replica() const { return !is_warm() && phase != Phase::leaving && phase != Phase::ended; }
};

struct Waiter {
  std::shared_ptr<const LocalPod> pod;
  Model model;
  std::uint64_t ram = 0;
  TimePoint since;
  // It takes the place of a pod that was replaced, or has its own back after a restart.
  bool is_successor = false;
  // Whether its model has made room for another since a request last waited for it.
  bool has_made_room = false;
  // The occupant that it would wake; empty if there is none.
  std::string warm_engine;
  // It ranks with those whose requests wait, which would otherwise take its room for ever.
  bool is_promoted = false;

  [[nodiscard]] bool is_urgent() const { return is_promoted || model.has_waiting_requests(); }
};

struct MachineState {
  std::vector<Gpu> gpus;
  // What pods may take in all.
  std::uint64_t ram = 0;
  std::vector<Occupant> occupants;
  std::vector<Waiter> waiters;
};

}  // namespace davit::standalone
