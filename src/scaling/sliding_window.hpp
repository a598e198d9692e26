// The values of the recent past.
#pragma once

#include <algorithm>
#include <deque>

#include "base/clock.hpp"

namespace davit::scaling {

class SlidingWindow {
 public:
  // Forgets what is older than `span`. Each value stands until the next, so the latest is always within any span.
  void add(double value, TimePoint now, Duration span) {
    if (values_.empty() || values_.back().second != value) values_.emplace_back(now, value);
    while (values_.size() > 1 && values_[1].first <= now - span) values_.pop_front();
  }
  void clear() { values_.clear(); }

  [[nodiscard]] bool empty() const { return values_.empty(); }
  [[nodiscard]] double highest() const { return std::ranges::max(values_, {}, &Entry::second).second; }
  [[nodiscard]] double lowest() const { return std::ranges::min(values_, {}, &Entry::second).second; }

 private:
  using Entry = std::pair<TimePoint, double>;

  std::deque<Entry> values_;
};

}  // namespace davit::scaling
