#include "routing/strategy.hpp"

#include <algorithm>
#include <cmath>

#include "routing/added_delay.hpp"

namespace davit::routing {
namespace {

constexpr std::array<std::pair<std::string_view, Strategy>, 6> strategies{
    {{"prefixaware", Strategy::prefix_aware},
     {"kvaware", Strategy::kv_aware},
     {"session", Strategy::session},
     {"roundrobin", Strategy::round_robin},
     {"round_robin", Strategy::round_robin},
     {"least_outstanding_requests", Strategy::least_outstanding}}};

// A session leaves its replica once that has this many times the mean load, and a few requests more.
constexpr double session_load_factor = 1.25;
constexpr double session_load_slack = 2;

template <class Key>
Replica* least(std::span<Replica* const> candidates, Key key) {
  return *std::ranges::min_element(candidates, {}, [&](const Replica* replica) { return key(*replica); });
}

// Loading an adapter costs about as much as sharing a batch with a few more requests.
Replica* least_outstanding(std::span<Replica* const> candidates, const Request& request) {
  return least(candidates, [&](const Replica& replica) {
    return std::pair(replica.load() + std::round(replica.foreign_requests) + 8 * adapter_delay(replica, request.model),
                     replica.last_turn);
  });
}

// Rendezvous hashing, so that a replica's coming or going moves only its own share of the sessions.
Choice by_session(std::span<Replica* const> candidates, const Request& request) {
  double total = 1;
  for (const Replica* replica : candidates) total += replica->load();
  const double bound =
      std::ceil(session_load_factor * total / static_cast<double>(candidates.size())) + session_load_slack;
  const auto distance = [&](const Replica& replica) { return combine(request.session, replica.id); };
  Replica* chosen =
      least(candidates, [&](const Replica& replica) { return std::pair(replica.load() >= bound, distance(replica)); });
  return {chosen, request.tokens, chosen == least(candidates, distance) ? "session" : "session_overflow"};
}

}  // namespace

Strings strategy_names() {
  Strings names;
  for (const auto& [name, strategy] : strategies) names.emplace_back(name);
  return names;
}

Result<Strategy> parse_strategy(std::string_view name) {
  for (const auto& [known, strategy] : strategies) {
    if (name == known) return strategy;
  }
  return fail(Code::invalid, "unknown routing strategy \"{}\"", shorten(name, 80))
      .next_step("use one of {}", join(strategy_names(), ", "));
}

Choice choose(Strategy strategy, std::span<Replica* const> candidates, const Request& request,
              const RoutingContext& context) {
  if (uses_caches(strategy)) return least_added_delay(candidates, request, context);
  if (strategy == Strategy::session && request.session != 0) return by_session(candidates, request);
  if (strategy == Strategy::round_robin) {
    return {least(candidates, [](const Replica& replica) { return replica.last_turn; }), request.tokens, "round_robin"};
  }
  return {least_outstanding(candidates, request), request.tokens, "least_outstanding"};
}

}  // namespace davit::routing
