// How fast one replica works, learned from how long requests take.
#pragma once

#include <memory>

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
  double value = 1;
  // How many observations, in effect, it rests on.
  double evidence = 0;

  // `share` is the part of the prediction that this number was responsible for.
  void correct(double ratio, double share);
};

// Time is taken to be linear in prefill tokens, in steps, and in the context that the steps read. A pool's replicas
// learn those three costs together, and each learns how much slower or faster it is, so one that has had few requests
// is taken to be like the rest.
class Pace {
 public:
  void share_costs_with(const Pace& other) { costs_ = other.costs_; }
  void observe(const Work& work, Duration took);
  // For a replica that is given no work, and so could never show that it has become faster.
  void fade();

  [[nodiscard]] double seconds_per_prefill_token() const { return prefill_factor_ * costs_->per_prefill_token.value; }
  [[nodiscard]] double seconds_per_step(double context_tokens) const {
    return decode_factor_ * (costs_->per_step.value + costs_->per_context_token.value * context_tokens);
  }

 private:
  // In seconds. They start as those of a middling model on one GPU.
  struct Costs {
    Estimate per_prefill_token{1e-4};
    Estimate per_step{2e-2};
    Estimate per_context_token{2e-8};
  };

  void settle_factors();

  std::shared_ptr<Costs> costs_ = std::make_shared<Costs>();
  // As measured, starting from the presumption that it is ordinary.
  Estimate prefill_slowness_{.evidence = 2};
  Estimate decode_slowness_{.evidence = 2};
  // The same, with differences that may be noise taken out.
  double prefill_factor_ = 1;
  double decode_factor_ = 1;
};

}  // namespace davit::routing
