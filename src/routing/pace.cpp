#include "routing/pace.hpp"

#include <algorithm>
#include <cmath>

namespace davit::routing {
namespace {

// About this many of the latest observations count.
constexpr double memory = 20;
// However strange the observations, no number leaves the range in which arithmetic on it is sound.
constexpr double least_value = 1e-13;
constexpr double greatest_value = 1000;
// Like replicas must come out exactly alike, or the luckiest would be sent all of a light load.
constexpr double noise = 0.2;

// Nothing within the noise, and the whole difference from twice the noise on.
double without_noise(double slowness) {
  const double difference = std::log(slowness);
  return std::exp(difference * std::clamp(std::abs(difference) / noise - 1, 0.0, 1.0));
}

}  // namespace

// Correcting by a factor crosses in a few steps the orders of magnitude that lie between a CPU and a GPU.
void Estimate::correct(double ratio, double share) {
  if (share < 1e-3) return;
  evidence = std::min(evidence + share, memory);
  value = std::clamp(value * std::pow(ratio, share / std::max(evidence, 1.0)), least_value, greatest_value);
}

void Pace::observe(const Work& work, Duration took) {
  if (took <= 0s || work.prefill_tokens + work.steps <= 0) return;
  struct Prediction {
    double prefill;
    double steps;
    double context;

    [[nodiscard]] double total() const { return prefill + steps + context; }
  };
  const auto predict = [&](double prefill_factor, double decode_factor) {
    return Prediction{prefill_factor * work.prefill_tokens * costs_->per_prefill_token.value,
                      decode_factor * work.steps * costs_->per_step.value,
                      decode_factor * work.steps * work.context_tokens * costs_->per_context_token.value};
  };

  const Prediction common = predict(prefill_factor_, decode_factor_);
  const double ratio = to_seconds(took) / common.total();
  costs_->per_prefill_token.correct(ratio, common.prefill / common.total());
  costs_->per_step.correct(ratio, common.steps / common.total());
  costs_->per_context_token.correct(ratio, common.context / common.total());

  const Prediction own = predict(prefill_slowness_.value, decode_slowness_.value);
  prefill_slowness_.correct(to_seconds(took) / own.total(), own.prefill / own.total());
  decode_slowness_.correct(to_seconds(took) / own.total(), 1 - own.prefill / own.total());
  settle_factors();
}

void Pace::fade() {
  for (Estimate* slowness : {&prefill_slowness_, &decode_slowness_}) slowness->value = std::pow(slowness->value, 0.98);
  settle_factors();
}

void Pace::settle_factors() {
  prefill_factor_ = without_noise(prefill_slowness_.value);
  decode_factor_ = without_noise(decode_slowness_.value);
}

}  // namespace davit::routing
