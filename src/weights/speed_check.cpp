#include "weights/speed_check.hpp"

#include <algorithm>
#include <vector>

namespace davit::weights {
namespace {

constexpr size_t speeds_kept = 32;
constexpr double slowness_allowed = 8;
// In bytes a second: while there is nothing to compare with, and whatever there is.
constexpr double first_minimum = 64 << 10;
constexpr double lowest_minimum = 1 << 10;
// Less than this may arrive in one read, which tells nothing of the network.
constexpr std::uint64_t least_measured = 512 << 10;
constexpr Duration first_stretch = 5s;
constexpr int max_doublings = 5;

}  // namespace

void RecentSpeeds::add(double speed) {
  const std::scoped_lock lock(mutex_);
  speeds_.push_back(speed);
  if (speeds_.size() > speeds_kept) speeds_.pop_front();
}

// By the upper quartile, since slow connections report more often than their share.
double RecentSpeeds::minimum() const {
  const std::scoped_lock lock(mutex_);
  if (speeds_.empty()) return first_minimum;
  std::vector<double> sorted(speeds_.begin(), speeds_.end());
  std::ranges::sort(sorted);
  return std::max(sorted[sorted.size() * 3 / 4] / slowness_allowed, lowest_minimum);
}

Duration SpeedCheck::longest_silence() const { return std::min<Duration>(10s * (failures_ + 1), 30s); }

bool SpeedCheck::keeps_up(std::uint64_t bytes, TimePoint now) {
  if (!began_) began_ = now;
  bytes_ += bytes;
  if (now - *began_ < first_stretch * (1 << std::min(failures_, max_doublings))) return true;
  const double speed = static_cast<double>(std::exchange(bytes_, 0)) / to_seconds(now - *began_);
  const bool is_enough = speed >= speeds_.minimum();
  speeds_.add(speed);
  began_ = now;
  return is_enough;
}

void SpeedCheck::finish(TimePoint now) {
  if (bytes_ >= least_measured && now > *began_) speeds_.add(static_cast<double>(bytes_) / to_seconds(now - *began_));
}

}  // namespace davit::weights
