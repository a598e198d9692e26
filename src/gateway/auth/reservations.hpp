// What open requests may yet spend of an account's budgets. Peers hear of a request a moment late, and may admit others
// meanwhile. So what this gateway has reserved lately counts once more for each of them: whatever they do in that
// moment, each then takes at most its share of what was left, and one request.
#pragma once

#include "gateway/auth/limits.hpp"
#include "routing/share.hpp"

namespace davit::gateway {

class Reservations {
 public:
  // All that must be taken as reserved, in all gateways.
  [[nodiscard]] Amount presumed(routing::Share share, TimePoint now) {
    // A gateway that is not heard is known of only through stored usage.
    const Duration lag = share.is_whole() ? 100ms : 10s;
    if (now - recent_.since >= lag) {
      earlier_ = now - recent_.since < 2 * lag ? recent_ : Window{now};
      recent_ = {now};
    }
    Amount total = peers;
    total.add(own_, 1 + share.gateways - share.heard);
    for (const Window& window : {recent_, earlier_}) total.add(window.amount, share.gateways - 1);
    return total;
  }

  // Follows `presumed`. Returns what `release` must be given.
  TimePoint reserve(const Amount& amount) {
    own_.add(amount);
    recent_.amount.add(amount);
    return recent_.since;
  }

  void release(const Amount& reserved, TimePoint window, const Amount& used) {
    own_.add(reserved, -1);
    for (Window* each : {&recent_, &earlier_}) {
      if (each->since != window) continue;
      each->amount.add(used);
      return each->amount.add(reserved, -1);
    }
  }

  // For when no request is open, so that rounding errors do not add up.
  void clear_own() { own_ = {}; }
  [[nodiscard]] const Amount& own() const { return own_; }

  Amount peers;

 private:
  struct Window {
    TimePoint since;
    Amount amount;
  };

  Amount own_;
  Window recent_;
  Window earlier_;
};

}  // namespace davit::gateway
