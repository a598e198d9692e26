// Moves GPUs between a model's prefill and decode replicas while there are too few for both. Each role's scaler only
// asks for more, so without this the ratio would stay as it was when the GPUs ran out.
#pragma once

#include <optional>

#include "scaling/gpu_user.hpp"

namespace davit::scaling {

// For one role, as the side that gives.
class RoleBalance {
 public:
  // The most replicas that `giver` may ask for; empty if it is free.
  std::optional<int> ceiling(const GpuUser& giver, const GpuUser& taker, TimePoint now);

 private:
  struct Move {
    int ceiling = 0;
    // It is over once the other role has placed this many, or has had until then to.
    int taker_replicas = 0;
    TimePoint deadline;
  };

  // Since when it has held more than its share.
  std::optional<TimePoint> over_since_;
  std::optional<Move> move_;
  TimePoint next_move_at_;
};

}  // namespace davit::scaling
