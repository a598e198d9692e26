// Requests that reach two gateways within one exchange are routed in ignorance of each other, and so tend to meet on
// the one best replica. This learns how often that happens, and tells when a request does better to wait out the
// exchange in the queue, where all gateways give it the same turn.
#pragma once

#include "routing/update.hpp"

namespace davit::routing {

class Collisions {
 public:
  static constexpr Duration window = 2 * exchange_interval;

  void note_own_arrival(TimePoint at) {
    own_arrival_ = at;
    if (++since_peer_arrival_ > memory) rate_ = 0;
  }
  void note_peer_arrival(TimePoint at) {
    since_peer_arrival_ = 0;
    rate_ += ((std::chrono::abs(at - own_arrival_) < window ? 1 : 0) - rate_) / memory;
  }

  // `prefill_seconds` is what the request would cost one that came just behind it.
  [[nodiscard]] bool is_worth_waiting(double prefill_seconds, std::uint32_t peers) const {
    return std::min(rate_ * peers, 1.0) * same_replica_share * prefill_seconds > to_seconds(window);
  }

 private:
  static constexpr double memory = 32;
  static constexpr double same_replica_share = 0.25;

  TimePoint own_arrival_;
  // In requests of this gateway.
  double since_peer_arrival_ = 0;
  // The share of peers' recent requests that came with one of this gateway's.
  double rate_ = 0;
};

}  // namespace davit::routing
