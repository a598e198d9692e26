// Keeps requests away from a replica that fails them, and lets it back one request at a time.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.hpp"

namespace davit::routing {

enum class HealthSignal : std::uint8_t {
  // The request says nothing about the replica, as when the caller left.
  unknown,
  success,
  // May be the request's doing, so it takes several in a row.
  server_error,
  // No connection, a broken one, or silence.
  unresponsive,
};

class OutlierDetector {
 public:
  void observe(HealthSignal health_signal, TimePoint now);
  // For a replica that has shown itself at work. It takes requests again, and until one of them has ended well, one
  // more error ejects it.
  void readmit() { consecutive_errors_ = std::min(consecutive_errors_, errors_to_eject - 1); }

  [[nodiscard]] bool is_ejected() const { return consecutive_errors_ >= errors_to_eject; }
  // An ejected replica gets one trial request after each back-off, and the back-offs grow longer.
  [[nodiscard]] bool may_take_request(TimePoint now) const { return !is_ejected() || now >= ejected_until_; }
  void note_dispatch(TimePoint now);

 private:
  static constexpr int errors_to_eject = 3;

  int consecutive_errors_ = 0;
  TimePoint ejected_until_;
  Backoff ejection_backoff_{1s, 30s};
};

}  // namespace davit::routing
