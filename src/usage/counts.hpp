// What requests have used, and the UTC days by which it is added up.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.hpp"

namespace davit::usage {

using Day = std::chrono::sys_days;

inline Day day_of(WallTime time) { return std::chrono::floor<std::chrono::days>(time); }

// The first day of the month that lies `months` after that of `day`.
inline Day month_of(Day day, int months = 0) {
  const std::chrono::year_month_day date(day);
  return (date.year() / date.month() + std::chrono::months(months)) / 1;
}

// "2027-01-31"
inline std::string format_day(Day day) { return format_time(day).substr(0, 10); }

struct Counts {
  std::int64_t requests = 0;
  std::int64_t errors = 0;
  // With those that were cached.
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t output_tokens = 0;
  double gpu_seconds = 0;
  double cost = 0;

  [[nodiscard]] std::int64_t tokens() const { return prompt_tokens + output_tokens; }

  Counts& operator+=(const Counts& other) {
    // Counts come from engines and from other gateways too, so a sum stops short of overflowing.
    return combine(other, []<class T>(T own, T added) { return std::clamp<T>(own + added, -limit, limit); });
  }

  // Of two views of totals that only grow, the larger is the later.
  Counts& raise_to(const Counts& other) {
    return combine(other, [](auto own, auto seen) { return std::max(own, seen); });
  }

  bool operator==(const Counts&) const = default;

  static constexpr std::int64_t limit = std::int64_t{1} << 60;

 private:
  Counts& combine(const Counts& other, const auto& merge) {
    return *this = {merge(requests, other.requests),
                    merge(errors, other.errors),
                    merge(prompt_tokens, other.prompt_tokens),
                    merge(cached_tokens, other.cached_tokens),
                    merge(output_tokens, other.output_tokens),
                    merge(gpu_seconds, other.gpu_seconds),
                    merge(cost, other.cost)};
  }
};

}  // namespace davit::usage
