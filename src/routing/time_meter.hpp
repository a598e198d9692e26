// Shares a replica's busy time among its requests, by the work that each caused. A prompt's prefill belongs to its
// request alone. Any other moment is a step of decoding, and belongs equally to all that are open.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "base/clock.hpp"

namespace davit::routing {

// All amounts are in seconds.
class TimeMeter {
 public:
  struct Entry {
    double prefill = 0;
    double decoding_before = 0;
  };

  Entry begin(double prefill, TimePoint now) {
    advance(now);
    ++open_;
    prefill_left_ += prefill;
    sum_ = {sum_.prefill + prefill, sum_.decoding_before + decoding_};
    return {prefill, decoding_};
  }

  // `prefill` is given if the engine has said how much of the prompt it computed. Work only sets the proportions, so
  // however wrong its estimates are, the results add up to the time for which any request was open.
  double end(const Entry& entry, std::optional<double> prefill, TimePoint now) {
    advance(now);
    if (--open_ == 0) {
      sum_ = {};
      prefill_left_ = decoding_ = 0;
      return std::exchange(unshared_, 0);
    }
    sum_ = {sum_.prefill - entry.prefill, sum_.decoding_before - entry.decoding_before};
    prefill_left_ = std::min(prefill_left_, sum_.prefill);
    const double own = prefill.value_or(entry.prefill) + decoding_ - entry.decoding_before;
    const double others = std::max(0.0, sum_.prefill - prefill_left_ + (open_ * decoding_) - sum_.decoding_before);
    const double share = own > 0 ? unshared_ * own / (own + others) : 0;
    unshared_ -= share;
    return share;
  }

 private:
  // A peer's news is dated a little in the past.
  void advance(TimePoint now) {
    const double elapsed = open_ > 0 ? std::max(0.0, to_seconds(now - time_)) : 0;
    time_ = std::max(time_, now);
    unshared_ += elapsed;
    const double prefilling = std::clamp(prefill_left_, 0.0, elapsed);
    prefill_left_ -= prefilling;
    decoding_ += (elapsed - prefilling) / std::max(open_, 1);
  }

  TimePoint time_;
  int open_ = 0;
  // Over those that are open.
  Entry sum_;
  double prefill_left_ = 0;
  // What a request would have had of the steps, if it had been open since the replica was last idle.
  double decoding_ = 0;
  double unshared_ = 0;
};

}  // namespace davit::routing
