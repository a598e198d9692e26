// How fast one replica works, learned from how long requests take.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/clock.hpp"

namespace davit::routing {

// What an engine did during some stretch of time.
struct Work {
  double prefill_tokens = 0;
  double steps = 0;
  // Of all the requests in the batch, which every step reads.
  double context_tokens = 0;
};

// A positive number, learned from the ratios by which predictions missed.
struct Estimate {
  // However strange the observations, no value leaves the range in which arithmetic on it is sound.
  static constexpr double least = 1e-13;
  static constexpr double greatest = 1000;

  double value = 1;
  // How many observations, in effect, it rests on.
  double evidence = 0;

  // `share` is the part of the prediction that this number was responsible for.
  void correct(double ratio, double share);
};

// In seconds: some 300 KB for a token, over 100 Gbit/s.
inline constexpr double first_guess_of_transfer = 2.5e-5;

// Time is taken to be linear in prefill tokens, in steps, and in the context that the steps read. A pool's replicas
// learn those three costs together, and each learns how much slower or faster it is, so one that has had few requests
// is taken to be like the rest.
class LatencyModel {
 public:
  // What it has learned, for a gateway that has learned less: the pool's part, and the replica's.
  struct PoolCosts {
    std::array<Estimate, 3> each;
    // The mean square of the logarithm by which replicas' own predictions miss.
    double scatter = 0;
    // It stops counting once the first ones have been fitted.
    size_t observations = 0;
    // For each token of KV cache that is fetched from a prefill replica.
    Estimate transfer{first_guess_of_transfer, 1};
  };
  struct Slowness {
    Estimate prefill;
    Estimate decode;
  };
  [[nodiscard]] PoolCosts pool_costs() const { return *costs_; }
  // Empty until it has been measured.
  [[nodiscard]] std::optional<Slowness> slowness() const;
  void adopt(const PoolCosts& costs);
  void adopt(const Slowness& slowness);

  void share_costs_with(const LatencyModel& other) { costs_ = other.costs_; }
  void observe(const Work& work, Duration took);
  // `other` is the rest of what the replica did in that time.
  void observe_transfer(double tokens, const Work& other, Duration took);
  // For each request that is not split. A link that was once slow would otherwise never be tried again.
  void decay_transfer();
  // For a replica that is given no work, and so could never show that it has become faster.
  void decay();
  // Moves what a pool's measured replicas have in common into its costs. Otherwise they could all come out faster than
  // an ordinary replica, and a new one would never be tried.
  static void normalise(std::span<LatencyModel* const> pool);

  [[nodiscard]] double seconds_per_prefill_token() const { return prefill_factor_ * costs_->each[prefill].value; }
  [[nodiscard]] double seconds_per_transferred_token() const { return costs_->transfer.value; }
  [[nodiscard]] double seconds_per_step(double context_tokens) const {
    return decode_factor_ * (costs_->each[step].value + costs_->each[context].value * context_tokens);
  }
  [[nodiscard]] double seconds_for(double prefill_tokens, double steps, double context_tokens) const {
    return (prefill_tokens * seconds_per_prefill_token()) + (steps * seconds_per_step(context_tokens));
  }
  // False while no prompt has been long enough to show what prefill costs.
  [[nodiscard]] bool has_measured_prefill() const { return costs_->each[prefill].evidence >= 0.5; }
  // False while the transfer rate is still mostly the first guess.
  [[nodiscard]] bool has_measured_transfer() const { return costs_->has_measured_transfer; }

 private:
  enum Cost : std::uint8_t { prefill, step, context };
  // One number for each cost.
  using Terms = std::array<double, 3>;
  // In seconds, for a middling model on one GPU.
  static constexpr Terms first_guess{1e-4, 2e-2, 2e-8};

  struct Costs : PoolCosts {
    struct Sample {
      Terms amounts;
      double seconds = 0;
    };

    Costs() : PoolCosts{{{{first_guess[prefill]}, {first_guess[step]}, {first_guess[context]}}}} {}

    std::vector<Sample> first_samples;
    bool has_measured_transfer = false;

    // The seconds that each cost adds.
    [[nodiscard]] Terms predict(const Terms& amounts, double prefill_factor = 1, double decode_factor = 1) const;
    void fit_first_samples();
  };

  void settle_factors();

  static constexpr double presumed_evidence = 2;

  std::shared_ptr<Costs> costs_ = std::make_shared<Costs>();
  // As measured, starting from the presumption that it is ordinary.
  Estimate prefill_slowness_{.evidence = presumed_evidence};
  Estimate decode_slowness_{.evidence = presumed_evidence};
  // The same, with differences that may be noise taken out.
  double prefill_factor_ = 1;
  double decode_factor_ = 1;
  // An engine compiles and allocates during its first request, which so says nothing of how it compares.
  bool is_warm_ = false;
};

}  // namespace davit::routing
