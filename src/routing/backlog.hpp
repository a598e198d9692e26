// The tokens that one replica has yet to compute, or to fetch, in the order that they were sent. Each call takes the
// seconds that a token costs.
#pragma once

#include <deque>

#include "base/clock.hpp"

namespace davit::routing {

class Backlog {
 public:
  // Work whose end will be seen, as a stream's first byte. `id` must be greater than any before it.
  void add_watched(std::uint64_t id, double tokens, TimePoint now);
  // `finished` is false for work that was given up.
  void remove_watched(std::uint64_t id, bool finished, TimePoint now);
  // Work whose end can only be reckoned.
  void add_unwatched(double tokens, double cost, TimePoint now);
  // No more than `tokens` of it can be left, whatever was reckoned.
  void limit_unwatched(double tokens, double cost, TimePoint now);

  [[nodiscard]] double left(double cost, TimePoint now) const {
    return watched_left(cost, now) + unwatched_left(cost, now);
  }
  [[nodiscard]] double watched_left(double cost, TimePoint now) const;
  [[nodiscard]] size_t watched_count() const { return watched_.size(); }
  [[nodiscard]] double watched_tokens() const { return watched_tokens_; }

 private:
  struct Item {
    std::uint64_t id = 0;
    double tokens = 0;
  };

  [[nodiscard]] double unwatched_left(double cost, TimePoint now) const;

  std::deque<Item> watched_;
  double watched_tokens_ = 0;
  // When the engine turned to the oldest.
  TimePoint began_;
  double unwatched_tokens_ = 0;
  TimePoint unwatched_at_;
};

}  // namespace davit::routing
