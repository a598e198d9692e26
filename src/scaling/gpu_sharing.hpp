// Who gives up replicas when a model's requests wait and there is no GPU for it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace davit::scaling {

// One scaled target.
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
  // For one role of a split model: the name of the other, and its own Decision::need.
  std::string other_role;
  double need = 0;
};

struct Ceiling {
  int replicas = 0;
  // Whom it makes room for.
  std::string preemptor;
};

class GpuSharing {
 public:
  // The most replicas that each user may ask for, by name. Those without an entry are free.
  std::map<std::string, Ceiling> share(std::span<const GpuUser> users, TimePoint now);

 private:
  struct Preemption {
    // It takes nothing more before this, so that a scheduler can place what has been freed.
    TimePoint settles_at;
    std::map<std::string, int> ceilings;
    // How often it has taken since the last of its replicas was placed.
    int attempts = 0;
    int placed = 0;
  };

  static void preempt(const GpuUser& preemptor, std::span<const GpuUser> users,
                      const std::map<std::string, Ceiling>& earlier, Preemption& preemption);

  // By the names of those that lack GPUs.
  std::map<std::string, Preemption> preemptions_;
};

}  // namespace davit::scaling
