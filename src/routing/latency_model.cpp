#include "routing/latency_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace davit::routing {
namespace {

// About this many of the latest observations count.
constexpr double memory = 20;
// Like replicas must come out exactly alike, or the luckiest would be sent all of a light load.
constexpr double least_noise = 0.2;

// This many of a pool's first observations are fitted together.
constexpr size_t fitted_samples = 32;
constexpr int fitting_rounds = 200;
// How strongly, in observations, the costs are held to the proportions of the first guess.
constexpr double guess_weight = 0.02;
// An observation that is missed by a greater logarithm counts for less.
constexpr double outlier_miss = 0.3;
constexpr double greatest_transfer_miss = 4;
constexpr double measured_transfer_evidence = 4;

double sum(std::span<const double> terms) { return std::reduce(terms.begin(), terms.end()); }

void scale(Estimate& estimate, double factor) {
  estimate.value = std::clamp(estimate.value * factor, Estimate::least, Estimate::greatest);
}

// Nothing within the noise, and the whole difference from twice the noise on.
double without_noise(const Estimate& slowness, double scatter) {
  const double noise = std::max(least_noise, std::sqrt(2 * scatter / slowness.evidence));
  const double difference = std::log(slowness.value);
  return std::exp(difference * std::clamp(std::abs(difference) / noise - 1, 0.0, 1.0));
}

}  // namespace

// Correcting by a factor crosses in a few steps the orders of magnitude that lie between a CPU and a GPU.
void Estimate::correct(double ratio, double share) {
  if (share < 1e-3) return;
  evidence = std::min(evidence + share, memory);
  scale(*this, std::pow(ratio, share / std::max(evidence, 1.0)));
}

LatencyModel::Terms LatencyModel::Costs::predict(const Terms& amounts, double prefill_factor,
                                                 double decode_factor) const {
  return {prefill_factor * amounts[prefill] * each[prefill].value, decode_factor * amounts[step] * each[step].value,
          decode_factor * amounts[context] * each[context].value};
}

// A miss is blamed on each cost by its share of the prediction. While the costs are far out, so is the blame: the time
// of a plain answer, which is prefill and steps together, would all go to the steps. So the first observations are
// kept, and blamed again until they agree. It is a least-squares fit of the logarithms.
void LatencyModel::Costs::fit_first_samples() {
  for (int round = 0; round < fitting_rounds; ++round) {
    Terms misses{};
    Terms weights{};
    for (const Sample& sample : first_samples) {
      const Terms terms = predict(sample.amounts);
      const double miss = std::log(sample.seconds / sum(terms));
      const double weight = 1 / std::max(1.0, std::abs(miss) / outlier_miss);
      for (size_t i = 0; i < each.size(); ++i) {
        const double share = terms[i] / sum(terms);
        misses[i] += weight * share * miss;
        weights[i] += weight * share;
      }
    }
    Terms departures{};
    for (size_t i = 0; i < each.size(); ++i) departures[i] = std::log(each[i].value / first_guess[i]);
    const double common = (departures[prefill] + departures[step]) / 2;
    for (size_t i = 0; i < each.size(); ++i) {
      scale(each[i], std::exp((misses[i] - guess_weight * (departures[i] - common)) / (weights[i] + guess_weight)));
      each[i].evidence = std::min(weights[i], memory);
    }
  }
}

void LatencyModel::observe(const Work& work, Duration took) {
  if (took <= 0s || work.prefill_tokens + work.steps <= 0) return;
  const Terms amounts{work.prefill_tokens, work.steps, work.steps * work.context_tokens};
  const double seconds = to_seconds(took);
  Costs& costs = *costs_;
  // Costs that were adopted come without their samples.
  const bool is_fitted = costs.observations < fitted_samples && costs.first_samples.size() == costs.observations;
  costs.observations = std::min(costs.observations + 1, fitted_samples);
  if (is_fitted) {
    costs.first_samples.push_back({amounts, seconds});
    costs.fit_first_samples();
  } else {
    const Terms common = costs.predict(amounts, prefill_factor_, decode_factor_);
    for (size_t i = 0; i < common.size(); ++i) costs.each[i].correct(seconds / sum(common), common[i] / sum(common));
  }
  if (!std::exchange(is_warm_, true)) return;

  const Terms own = costs.predict(amounts, prefill_slowness_.value, decode_slowness_.value);
  const double ratio = seconds / sum(own);
  costs.scatter +=
      (std::pow(std::log(ratio), 2) - costs.scatter) / std::min(static_cast<double>(costs.observations), memory);
  prefill_slowness_.correct(ratio, own[prefill] / sum(own));
  decode_slowness_.correct(ratio, 1 - own[prefill] / sum(own));
  settle_factors();
}

// A short transfer is lost in the wait for a step, and so counts for little. A very long one is more likely a first
// handshake, or a wait for room in the decoder.
void LatencyModel::observe_transfer(double tokens, const Work& other, Duration took) {
  const double predicted = tokens * costs_->transfer.value;
  const double in_all = predicted + seconds_for(other.prefill_tokens, other.steps, other.context_tokens);
  if (took > 0s) {
    costs_->transfer.correct(std::min(to_seconds(took) / in_all, greatest_transfer_miss), predicted / in_all);
  }
  if (costs_->transfer.evidence >= measured_transfer_evidence) costs_->has_measured_transfer = true;
}

void LatencyModel::decay_transfer() {
  Estimate& transfer = costs_->transfer;
  if (transfer.value <= first_guess_of_transfer) return;
  scale(transfer, std::pow(first_guess_of_transfer / transfer.value, 0.002));
  transfer.evidence *= 0.99;
}

std::optional<LatencyModel::Slowness> LatencyModel::slowness() const {
  return is_warm_ ? std::optional(Slowness{prefill_slowness_, decode_slowness_}) : std::nullopt;
}

void LatencyModel::adopt(const PoolCosts& costs) {
  if (std::min(costs.observations, fitted_samples) > costs_->observations) static_cast<PoolCosts&>(*costs_) = costs;
}

void LatencyModel::adopt(const Slowness& slowness) {
  if (std::exchange(is_warm_, true)) return;
  prefill_slowness_ = slowness.prefill;
  decode_slowness_ = slowness.decode;
  settle_factors();
}

void LatencyModel::decay() {
  for (Estimate* slowness : {&prefill_slowness_, &decode_slowness_}) slowness->value = std::pow(slowness->value, 0.98);
  settle_factors();
}

void LatencyModel::normalise(std::span<LatencyModel* const> pool) {
  const auto take_mean_from = [&](Estimate LatencyModel::* slowness) {
    double total = 0;
    double weight = 0;
    for (const LatencyModel* latency : pool) {
      const double measured = (latency->*slowness).evidence - presumed_evidence;
      total += measured * std::log((latency->*slowness).value);
      weight += measured;
    }
    const double mean = weight > 0 ? std::exp(total / weight) : 1;
    for (LatencyModel* latency : pool) {
      if ((latency->*slowness).evidence > presumed_evidence) scale(latency->*slowness, 1 / mean);
    }
    return mean;
  };
  if (pool.empty()) return;
  std::array<Estimate, 3>& costs = pool.front()->costs_->each;
  scale(costs[prefill], take_mean_from(&LatencyModel::prefill_slowness_));
  const double decode = take_mean_from(&LatencyModel::decode_slowness_);
  for (const Cost cost : {step, context}) scale(costs[cost], decode);
  for (LatencyModel* latency : pool) latency->settle_factors();
}

void LatencyModel::settle_factors() {
  prefill_factor_ = without_noise(prefill_slowness_, costs_->scatter);
  decode_factor_ = without_noise(decode_slowness_, costs_->scatter);
}

}  // namespace davit::routing
