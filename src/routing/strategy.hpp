// The rules that choose a replica for a request.
#pragma once

#include <span>
#include <string_view>

#include "base/result.hpp"
#include "routing/replica.hpp"

namespace davit::routing {

enum class Strategy : std::uint8_t { round_robin, least_outstanding, session, prefix_aware, kv_aware };

// As manifests name them.
Strings strategy_names();
Result<Strategy> parse_strategy(std::string_view name);
inline bool uses_caches(Strategy strategy) { return strategy >= Strategy::prefix_aware; }

struct Choice {
  Replica* replica = nullptr;
  double uncached_tokens = 0;
  // One word, for the access log.
  std::string_view reason;
  // How many more tokens it has cached than the mean replica.
  double saved_tokens = 0;
};

// What a rule knows beyond the request and the replicas.
struct RoutingContext {
  TimePoint now;
  // Whether some gateway serves these replicas whose requests are not heard of.
  bool has_unheard_gateways = false;
  // The longest queue that may have formed unseen in any engine. A replica whose own is shorter is no worse.
  double tolerated_queue = 0;
  // How many requests have been given a replica.
  std::uint64_t dispatches = 0;
  // How many answers have had their tokens counted.
  std::uint64_t answers = 0;
  // Of recent requests.
  double mean_prompt_tokens = 0;
  double mean_uncached_tokens = 0;
  double mean_saved_tokens = 0;
  double mean_output_tokens = 0;
};

// `candidates` must not be empty.
Choice choose(Strategy strategy, std::span<Replica* const> candidates, const Request& request,
              const RoutingContext& context);

}  // namespace davit::routing
