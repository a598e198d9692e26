#include "routing/strategy.hpp"

#include <algorithm>
#include <limits>

namespace davit::routing {
namespace {

// The share of a wait that is passed on to each request already running, whose decoding a prefill stalls.
constexpr double stall_share = 0.25;
// What sharing a batch with one more request costs, in tokens of prefill.
constexpr double batch_mate_tokens = 128;

template <class Key>
size_t least(std::span<const Load* const> candidates, Key key) {
  return std::ranges::min_element(candidates, {}, [&](const Load* load) { return key(*load); }) - candidates.begin();
}

std::uint64_t uncached_tokens(const Load& load, const Fingerprint& prompt) {
  return prompt.tokens() - bytes_in(load.prefixes.match(prompt.blocks())) / bytes_per_token;
}

// Among equals, a new prefix goes where rendezvous hashing sends it. A prompt too short to have one takes turns.
std::uint64_t tie_break(const Load& load, const Fingerprint& prompt) {
  if (prompt.blocks().empty()) return load.last_turn;
  return hash({reinterpret_cast<const char*>(&load.id), sizeof load.id}, prompt.blocks().front());
}

// The replica where this request adds the least delay, its own and others', counted in tokens of prefill.
Choice least_added_delay(std::span<const Load* const> candidates, const Fingerprint& prompt) {
  double mean_in_flight = 0;
  for (const Load* load : candidates) mean_in_flight += load->in_flight;
  mean_in_flight /= static_cast<double>(candidates.size());

  Choice best;
  std::pair best_rank{std::numeric_limits<double>::infinity(), std::uint64_t{0}};
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Load& load = *candidates[i];
    const std::uint64_t uncached = uncached_tokens(load, prompt);
    const auto wait = static_cast<double>(load.prefill_tokens + uncached);
    // Recomputing a prefix that another replica holds uses capacity that a busy fleet needs.
    const double waste = mean_in_flight * static_cast<double>(uncached);
    const double delay = wait + load.in_flight * (stall_share * wait + batch_mate_tokens) + waste;
    if (const std::pair rank{delay, tie_break(load, prompt)}; rank < best_rank) {
      best_rank = rank;
      best = {i, uncached, uncached < prompt.tokens() ? "cached_prefix" : "least_delay"};
    }
  }
  return best;
}

}  // namespace

Result<Strategy> parse_strategy(std::string_view name) {
  if (name == "prefixaware") return Strategy::prefix_aware;
  if (name == "roundrobin" || name == "round_robin") return Strategy::round_robin;
  if (name == "least_outstanding_requests") return Strategy::least_outstanding;
  return fail(Code::invalid, "unknown routing strategy \"{}\"", name)
      .next_step("use prefixaware, roundrobin or least_outstanding_requests");
}

Choice choose(Strategy strategy, std::span<const Load* const> candidates, const Fingerprint& prompt) {
  if (strategy == Strategy::prefix_aware) return least_added_delay(candidates, prompt);
  const bool by_load = strategy == Strategy::least_outstanding;
  const size_t index =
      least(candidates, [&](const Load& load) { return std::pair(by_load ? load.in_flight : 0, load.last_turn); });
  return {.index = index, .reason = by_load ? "least_outstanding" : "round_robin"};
}

}  // namespace davit::routing
