// Bursts that are over before a replica could start can only be met by replicas that are already there. This finds how
// many, by replaying the recent load against fleets of different sizes.
#pragma once

#include <deque>

#include "base/clock.hpp"

namespace davit::scaling {

class BurstHistory {
 public:
  struct Second {
    // Both are in replicas that would be busy without a pause. The second is what the mean load calls for.
    double load = 0;
    double planned = 0;
    double requests = 0;
  };

  // Forgets what is older than `span`.
  void add(const Second& second, Duration span);
  void clear() { seconds_.clear(); }

  // The fewest replicas that, had they always been there, would have begun nearly every request within `target`, and a
  // margin. Zero if those that were planned would have, or if bursts have not recurred.
  [[nodiscard]] double reserve(Duration target, Duration start_time) const;

 private:
  std::deque<Second> seconds_;
};

}  // namespace davit::scaling
