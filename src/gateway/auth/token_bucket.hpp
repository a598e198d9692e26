// A limit per minute, as a bucket that holds one minute's worth. It keeps what was spent, so the limit may change.
#pragma once

#include <algorithm>

#include "base/clock.hpp"

namespace davit::gateway {

class TokenBucket {
 public:
  // Gives back what has been earned since the last call. A limit of zero is none.
  void refill(double per_minute, TimePoint now) {
    per_minute_ = per_minute;
    spend(per_minute == 0 ? -spent_ : -per_minute / 60 * std::max(0.0, to_seconds(now - refilled_)));
    refilled_ = std::max(now, refilled_);
  }

  // How long until `needed` is left; zero if it is.
  [[nodiscard]] Duration wait_for(double needed) const {
    const double lacking = spent_ + needed - per_minute_;
    // Shares of a limit need not add up to it exactly.
    return per_minute_ == 0 || lacking <= 1e-6 ? 0s : from_seconds(std::min(lacking / per_minute_ * 60, 1e9));
  }

  void spend(double amount) { spent_ = std::max(0.0, spent_ + amount); }
  [[nodiscard]] double spent() const { return spent_; }

 private:
  double per_minute_ = 0;
  double spent_ = 0;
  TimePoint refilled_;
};

}  // namespace davit::gateway
