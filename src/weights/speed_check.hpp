// Tells a connection that is far slower than a download's others, and should be replaced, from a slow network, where
// another connection would gain nothing.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>

#include "base/clock.hpp"

namespace davit::weights {

// The latest speeds of one download's connections, in bytes a second. Safe to share between threads.
class RecentSpeeds {
 public:
  void add(double speed);
  // Below this, a connection is worth replacing.
  [[nodiscard]] double minimum() const;

 private:
  mutable std::mutex mutex_;
  std::deque<double> speeds_;
};

// Follows one answer. Each failure of the same piece doubles the time allowed, so that a slow server is not cut off
// for ever.
class SpeedCheck {
 public:
  SpeedCheck(RecentSpeeds& speeds, int failures) : speeds_(speeds), failures_(failures) {}

  [[nodiscard]] Duration longest_silence() const;
  // Told of bytes as they arrive. False when the connection should be given up.
  [[nodiscard]] bool keeps_up(std::uint64_t bytes, TimePoint now);
  // Told that the answer has ended well.
  void finish(TimePoint now);

 private:
  RecentSpeeds& speeds_;
  int failures_;
  // Of the stretch that is being measured, which begins with the first byte.
  std::optional<TimePoint> began_;
  std::uint64_t bytes_ = 0;
};

}  // namespace davit::weights
