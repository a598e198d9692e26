// Time for deadlines (steady) and for timestamps that are stored or shown (wall), and their written forms.
#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace davit {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;
using WallClock = std::chrono::system_clock;
using WallTime = WallClock::time_point;

// RFC 3339 in UTC, to the second, as Kubernetes stores it.
std::string format_time(WallTime time);
// The same with nine decimals, so that all such stamps have one length and sort as text.
std::string format_precise_time(WallTime time);
std::optional<WallTime> parse_time(std::string_view text);

// Go's notation, and days: "90s", "1h30m", "250ms", "30d".
Result<Duration> parse_duration(std::string_view text);
// One unit, rounded down, as in an AGE column: "45s", "12m", "3d".
std::string format_duration(Duration duration);

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// False when a stop request cut the sleep short.
bool sleep_for(Duration duration, const std::stop_token& stop);

// Delays that double from `first` up to `longest`.
class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_(first), longest_(longest), next_(first) {}

  Duration next();
  void reset() { next_ = first_; }

 private:
  Duration first_;
  Duration longest_;
  Duration next_;
};

}  // namespace davit
