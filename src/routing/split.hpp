// Whether a request's prompt is worth reading on a prefill replica, or is better left to its decoder.
#pragma once

#include <optional>
#include <string_view>

#include "base/clock.hpp"

namespace davit::routing {

// What a pool would make of a request now. Nothing is booked for it.
struct Quote {
  // Of the replica that would take it.
  std::uint64_t revision = 0;
  double uncached_tokens = 0;
  // The work that is before it, on that replica and in the gateways' queue, and the part of that which it would pass.
  double wait_seconds = 0;
  double passed_seconds = 0;
  double seconds_per_prefill_token = 0;
  bool has_measured_prefill = false;
  // The tokens of others' KV cache that it has yet to fetch.
  double transfers_ahead = 0;
  double seconds_per_transferred_token = 0;
  // How many answers it is generating, what a step of theirs takes, and how many steps the mean answer has.
  double streams = 0;
  double step_seconds = 0;
  double output_tokens = 0;
  // Between the tokens of the pool's recent answers, stalls included.
  double token_gap_seconds = 0;

  // If that replica reads the prompt, and it passes no other.
  [[nodiscard]] double first_token_seconds() const {
    return wait_seconds + uncached_tokens * seconds_per_prefill_token + step_seconds;
  }
};

struct SplitPolicy {
  // Prompts of this many tokens or more are split, and no others. Without it, each request is weighed.
  std::optional<double> threshold;
  // Whether the decoders' engine cannot read a prompt itself.
  bool is_required = false;
  Duration first_token_target = 2s;
  Duration token_gap_target = 50ms;
};

struct SplitDecision {
  bool is_split = false;
  // One word, for the access log.
  std::string_view reason;
};

// A quote is empty if its pool has no healthy replica for the request.
SplitDecision decide_split(const SplitPolicy& policy, double prompt_tokens, const std::optional<Quote>& decode,
                           const std::optional<Quote>& prefill);

}  // namespace davit::routing
