// The rules that choose a replica for a request.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/result.hpp"
#include "routing/fingerprint.hpp"
#include "routing/prefix_index.hpp"

namespace davit::routing {

enum class Strategy : std::uint8_t { round_robin, least_outstanding, prefix_aware };

// Takes the names that manifests use: "prefixaware", "roundrobin", "round_robin", "least_outstanding_requests".
Result<Strategy> parse_strategy(std::string_view name);

// What the router knows of a replica, all of it from its own dispatches.
struct Load {
  // The same in every gateway, so that they break ties alike.
  std::uint64_t id = 0;
  std::uint32_t in_flight = 0;
  // Uncached prompt tokens of the requests that have yet to give a first byte.
  std::uint64_t prefill_tokens = 0;
  // When it was last chosen, as a count of the pool's dispatches.
  std::uint64_t last_turn = 0;
  PrefixIndex prefixes;
};

struct Choice {
  // Into the candidates.
  size_t index = 0;
  std::uint64_t uncached_tokens = 0;
  // One word, for the access log.
  std::string_view reason;
};

// `candidates` must not be empty.
Choice choose(Strategy strategy, std::span<const Load* const> candidates, const Fingerprint& prompt);

}  // namespace davit::routing
