// KV cache on its way between the engines of a replay. Each engine has one link, which carries one transfer at a time.
#pragma once

#include <map>
#include <unordered_map>

#include "base/clock.hpp"

namespace davit::sim {

class Links {
 public:
  struct Transfer {
    std::uint64_t job = 0;
    size_t from = 0;
    size_t to = 0;
  };

  // The two ends queue apart, since a real link interleaves its transfers and so never idles for the other's sake.
  void begin(const Transfer& transfer, Duration length, TimePoint now) {
    for (const size_t engine : {transfer.from, transfer.to}) {
      free_at_[engine] = std::max(free_at_[engine], now) + length;
    }
    by_end_.emplace(std::max(free_at_[transfer.from], free_at_[transfer.to]), transfer);
  }
  [[nodiscard]] TimePoint next_end() const { return by_end_.empty() ? TimePoint::max() : by_end_.begin()->first; }
  Transfer take_next() { return by_end_.extract(by_end_.begin()).mapped(); }

 private:
  std::unordered_map<size_t, TimePoint> free_at_;
  std::multimap<TimePoint, Transfer> by_end_;
};

}  // namespace davit::sim
