#include "routing/split.hpp"

#include <algorithm>
#include <cmath>

namespace davit::routing {
namespace {

// Until an answer has been counted.
constexpr double presumed_output_tokens = 200;

// What a delay costs one caller. It rises slowly while the target is far off and steeply as that nears, so whichever of
// the two targets has the less room decides.
double cost_of(double seconds, Duration target) {
  const double share = seconds / to_seconds(target);
  return share / 10 + std::pow(share, 4);
}

// Splitting may delay the request's own first token, and spares the decoder's other answers a stall.
SplitDecision weigh(const SplitPolicy& policy, double prompt_tokens, const Quote& decode, const Quote& prefill) {
  // Decoders that have had only split requests have never shown how fast they read.
  const double work =
      decode.uncached_tokens * (decode.has_measured_prefill ? decode : prefill).seconds_per_prefill_token;
  const double transfer = (decode.transfers_ahead + decode.uncached_tokens) * decode.seconds_per_transferred_token;
  // The whole of prefill's queue counts, since those that it passed there would be late instead. On a decoder it passes
  // only the prompts that prefill had no time for.
  const double unsplit = decode.wait_seconds - decode.passed_seconds + work + decode.step_seconds;
  const double delay =
      cost_of(prefill.first_token_seconds() + transfer + decode.step_seconds, policy.first_token_target) -
      cost_of(unsplit, policy.first_token_target);

  const double gap = std::max(decode.token_gap_seconds, decode.step_seconds);
  const double stalled_gap = gap + work / (decode.output_tokens > 0 ? decode.output_tokens : presumed_output_tokens);
  const double stall =
      decode.streams * (cost_of(stalled_gap, policy.token_gap_target) - cost_of(gap, policy.token_gap_target));

  if (delay < stall) return {true, delay < 0 ? "sooner" : "avoids_stall"};
  if (decode.uncached_tokens < prompt_tokens / 2) return {false, "cached"};
  if (std::max(prefill.wait_seconds, transfer) < work) return {false, "no_gain"};
  return {false, prefill.wait_seconds > transfer ? "prefill_busy" : "slow_transfer"};
}

}  // namespace

SplitDecision decide_split(const SplitPolicy& policy, double prompt_tokens, const std::optional<Quote>& decode,
                           const std::optional<Quote>& prefill) {
  if (policy.is_required) return {true, "required"};
  if (!decode) return {false, "no_decoder"};
  if (policy.threshold && prompt_tokens < *policy.threshold) return {false, "under_threshold"};
  if (!prefill) return {false, "no_prefill"};
  if (policy.threshold) return {true, "threshold"};
  return weigh(policy, prompt_tokens, *decode, *prefill);
}

}  // namespace davit::routing
