#include "scaling/load.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace davit::scaling {
namespace {

// A rise is clear when this many seconds in a row stand well above what came before.
constexpr size_t rise_seconds = 3;
constexpr double rise_deviations = 6;
constexpr size_t standing_seconds = 5;
constexpr size_t overload_seconds = 15;
constexpr double trial_seconds = 60;
constexpr double trial_requests = 30;
// The aim is that no more than this share of requests is late.
constexpr double tolerated_late_share = 0.05;
constexpr double least_utilisation = 0.4;
constexpr double greatest_utilisation = 0.9;
constexpr double utilisation_step = 0.1;

struct Moments {
  double mean = 0;
  double deviation = 0;
};

Moments moments_of(const auto& samples) {
  const auto count = static_cast<double>(std::ranges::distance(samples));
  double sum = 0;
  double squares = 0;
  for (const LoadSample& sample : samples) {
    sum += sample.load;
    squares += sample.load * sample.load;
  }
  return {sum / count, std::sqrt(std::max(0.0, squares / count - sum * sum / count / count))};
}

}  // namespace

void LoadHistory::add(const LoadSample& sample, size_t span) {
  const bool same_supply = !recent_.empty() && std::abs(recent_.back().supply - sample.supply) <= 0.1 * sample.supply;
  // A backlog that was there before the supply is not its doing.
  if (!same_supply || (trial_seconds_ == 0 && sample.backlog > sample.supply)) {
    trial_ = {};
    trial_seconds_ = 0;
  } else {
    for (double LoadSample::* amount :
         {&LoadSample::load, &LoadSample::supply, &LoadSample::started, &LoadSample::late}) {
      trial_.*amount += sample.*amount;
    }
    ++trial_seconds_;
  }

  span_ = span;
  recent_.push_back(sample);
  while (recent_.size() > span) recent_.pop_front();
  if (recent_.size() < 2 * rise_seconds) return;
  const auto latest = recent_.end() - rise_seconds;
  const Moments before = moments_of(std::ranges::subrange(recent_.begin(), latest));
  // Where traffic has always come in bursts, one more is no sign of a lasting rise.
  variance_seconds_ = std::min(variance_seconds_ + 1, 600.0);
  variance_ += (std::pow(latest[-1].load - before.mean, 2) - variance_) / variance_seconds_;
  const double threshold = std::max(1.5 * before.mean, before.mean + rise_deviations * std::sqrt(variance_));
  if (std::all_of(latest, recent_.end(), [&](const LoadSample& each) { return each.load > threshold; })) {
    recent_.erase(recent_.begin(), latest);
  }
}

// A replica that is asked for on a few noisy seconds would be kept for minutes, so those count for less.
double LoadHistory::level() const {
  if (recent_.empty()) return 0;
  const Moments moments = moments_of(recent_);
  const auto count = static_cast<double>(recent_.size());
  if (recent_.size() < rise_seconds) return moments.mean * count / rise_seconds / 2;
  return std::max(0.0, moments.mean - moments.deviation / std::sqrt(count));
}

std::optional<LoadSample> LoadHistory::saturation(size_t seconds) const {
  if (recent_.size() < seconds) return std::nullopt;
  LoadSample sum{.backlog = INFINITY, .supply = recent_.back().supply};
  for (const LoadSample& sample : recent_ | std::views::reverse | std::views::take(seconds)) {
    if (sample.supply != sum.supply || sample.supply == 0 || sample.backlog == 0) return std::nullopt;
    sum.backlog = std::min(sum.backlog, sample.backlog);
    sum.requests += sample.requests;
    sum.started += sample.started;
  }
  return sum;
}

double LoadHistory::saturated_level() const {
  const std::optional<LoadSample> sum = saturation(overload_seconds);
  return sum && sum->started >= overload_seconds ? sum->supply * sum->requests / sum->started : 0;
}

double LoadHistory::standing_backlog() const {
  const std::optional<LoadSample> sum = saturation(standing_seconds);
  return sum && std::abs(sum->requests - sum->started) <= 0.03 * sum->started + 1 ? sum->backlog : 0;
}

std::optional<double> LoadHistory::adjust_utilisation(double utilisation) {
  if (trial_seconds_ < trial_seconds || trial_.started < trial_requests || trial_.supply == 0) return std::nullopt;
  const LoadSample trial = std::exchange(trial_, {});
  trial_seconds_ = 0;
  const double busy = trial.load / trial.supply;
  const double late_share = trial.late / trial.started;
  // Neither lateness under more load than was planned for, nor ease under much less, is news.
  if (late_share > tolerated_late_share && 0.9 * busy < utilisation) {
    utilisation += 0.3 * (0.9 * busy - utilisation);
  } else if (late_share < tolerated_late_share / 2 && busy > 0.9 * utilisation) {
    utilisation += utilisation_step;
  }
  return std::clamp(utilisation, least_utilisation, greatest_utilisation);
}

}  // namespace davit::scaling
