#include "routing/split.hpp"

#include <algorithm>

namespace davit::routing {

SplitDecision decide_split(const SplitPolicy& policy, double prompt_tokens, const std::optional<Quote>& decode,
                           const std::optional<Quote>& prefill) {
  if (policy.is_required) return {true, "required"};
  if (!decode) return {false, "no_decoder"};
  if (policy.threshold && prompt_tokens < *policy.threshold) return {false, "under_threshold"};
  if (!prefill) return {false, "no_prefill"};
  if (policy.threshold) return {true, "threshold"};

  const double work = decode->uncached_tokens * decode->seconds_per_prefill_token;
  const double alone = decode->wait_seconds + work;
  const double split = prefill->wait_seconds + prefill->uncached_tokens * prefill->seconds_per_prefill_token +
                       decode->uncached_tokens * decode->seconds_per_transferred_token + prefill->step_seconds;
  const double stall = decode->streams * work / std::max(decode->output_tokens, 1.0);
  const bool pays =
      (split - alone) / to_seconds(policy.first_token_target) < stall / to_seconds(policy.token_gap_target);
  return {pays, pays ? "stall" : "no_gain"};
}

}  // namespace davit::routing
