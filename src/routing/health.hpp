// Keeps requests away from a replica that fails them, and lets it back one request at a time.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.hpp"

namespace davit::routing {

enum class Symptom : std::uint8_t {
  // The request says nothing about the replica, as when the caller left.
  unknown,
  none,
  // May be the request's doing, so it takes several in a row.
  server_error,
  // No connection, a broken one, or silence.
  dead,
};

class Health {
 public:
  void observe(Symptom symptom, TimePoint now);
  // For a replica that has shown itself at work. It takes requests again, and until one of them has ended well, one
  // more error ejects it.
  void readmit() { strikes_ = std::min(strikes_, strikes_to_eject - 1); }

  [[nodiscard]] bool is_sick() const { return strikes_ >= strikes_to_eject; }
  // A sick replica gets one trial request after each rest, and the rests grow longer.
  [[nodiscard]] bool may_take_request(TimePoint now) const { return !is_sick() || now >= rests_until_; }
  void note_dispatch(TimePoint now);

 private:
  static constexpr int strikes_to_eject = 3;

  int strikes_ = 0;
  TimePoint rests_until_;
  Backoff rests_{1s, 30s};
};

}  // namespace davit::routing
