// Tells when a replica has kept requests waiting for too long with no sign of work. An engine whose GPU hangs still
// passes its probes and reports no load, so this goes by what the replica was sent.
#pragma once

#include <algorithm>
#include <optional>

#include "base/clock.hpp"

namespace davit::routing {

class StallDetector {
 public:
  void note_progress() { *this = {}; }

  // The time since the last call counts if a sign of work was due at both. It adds up over callers that come and
  // leave, and the allowance is that for the first of them.
  void note_silence(bool is_due, Duration allowance, TimePoint now) {
    if (silence_ == 0s) allowance_ = allowance;
    if (is_due && due_since_) silence_ += now - *due_since_;
    due_since_ = is_due ? std::optional(now) : std::nullopt;
  }

  // For a replica that cannot be reached, which may be the network's fault. It stays stalled, and is not long overdue.
  void cap_overdue() { silence_ = std::min(silence_, allowance_ + Duration(1)); }

  [[nodiscard]] Duration allowance() const { return allowance_; }
  [[nodiscard]] Duration overdue() const { return std::max<Duration>(silence_ - allowance_, 0s); }
  [[nodiscard]] bool is_stalled() const { return silence_ > allowance_; }

 private:
  Duration silence_{};
  Duration allowance_{};
  std::optional<TimePoint> due_since_;
};

}  // namespace davit::routing
