// A model's load over time, in replicas that would be busy without a pause, and what it shows of their capacity.
#pragma once

#include <deque>
#include <optional>

#include "base/clock.hpp"

namespace davit::scaling {

// One second.
struct LoadSample {
  double load = 0;
  // Work that waits, in seconds of one replica.
  double backlog = 0;
  // How many replicas were ready.
  double supply = 0;
  double requests = 0;
  double started = 0;
  // Of those that started, how many were too late.
  double late = 0;
};

class LoadHistory {
 public:
  // `span` is how many seconds the level is a mean of.
  void add(const LoadSample& sample, size_t span);
  // The mean since the last clear rise.
  [[nodiscard]] double level() const;
  // The same, as if there had been no load before that rise.
  [[nodiscard]] double sustained_level() const {
    return level() * static_cast<double>(recent_.size()) / static_cast<double>(span_);
  }
  // While a backlog has stood for seconds, the load as the rate at which requests start shows it, which needs no
  // estimate of what one costs. Zero at other times.
  [[nodiscard]] double saturated_level() const;
  // The backlog, if it has stood for seconds while requests came as fast as they started. That is the mark of callers
  // who wait for one answer before they ask again, and whose rate so says nothing of their need.
  [[nodiscard]] double standing_backlog() const;
  // Once for each minute with a steady supply: the share of its time that a replica can be busy and still answer in
  // time, given that it was thought to be `utilisation`.
  std::optional<double> adjust_utilisation(double utilisation);

 private:
  // The sums of that many last seconds, if all had a backlog and one supply.
  [[nodiscard]] std::optional<LoadSample> saturation(size_t seconds) const;

  std::deque<LoadSample> recent_;
  size_t span_ = 1;
  // How far a second's load usually is from the level, squared, over the last ten minutes or so.
  double variance_ = 0;
  double variance_seconds_ = 0;
  // The sum since the supply last changed or was judged.
  LoadSample trial_;
  double trial_seconds_ = 0;
};

}  // namespace davit::scaling
