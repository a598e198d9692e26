// What one scaled target holds of the cluster's GPUs, and what it lacks.
#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"

namespace davit::scaling {

// A pool's recent work.
struct RoleLoad {
  // About how long a time these are means of.
  double seconds = 0;
  // The prompt tokens that its replicas must compute each second, and how many one of them can.
  double prefill_tokens = 0;
  double prefill_tokens_per_replica = 0;
  // How many replicas its answers would fill, were their prompts read elsewhere.
  double decode = 0;
  // How many replicas' links its transfers of KV cache would fill.
  double links = 0;
  // The mean gap between their tokens, as a share of its target.
  double token_gap = 0;
};

struct GpuUser {
  std::string name;
  // Variants of one model take nothing from each other.
  std::string model;
  std::string ns;
  // Empty if any will do.
  std::string accelerator;
  // For each replica; zero if it has none.
  double gpus = 0;
  // Within its namespace, and towards others.
  int priority = 0;
  int cross_namespace_priority = 0;

  int min_replicas = 0;
  // What its load cannot do without.
  int needed = 0;
  // Its replicas that have their GPUs, that wait for them, and that are giving theirs up.
  int placed = 0;
  int unplaced = 0;
  int leaving = 0;
  bool has_waiting_requests = false;
  // What its pods ask for. Giving up a whole card frees no MIG partition, nor the reverse.
  std::string resource;
  // For one role of a split model: the name of the other, and the Decision::load of its own pool.
  std::string other_role;
  bool is_prefill = false;
  // False for prefill replicas whose decoders can work alone.
  bool is_essential = true;
  // Whether each request is weighed, so that decoders read the prompts that prefill has no time for.
  bool is_weighed = false;
  std::optional<RoleLoad> load;
};

// Whether what one gives up can serve the other.
inline bool has_same_gpus(const GpuUser& one, const GpuUser& other) {
  const bool same_kind = one.accelerator.empty() || other.accelerator.empty() || one.accelerator == other.accelerator;
  return same_kind && one.resource == other.resource;
}

}  // namespace davit::scaling
