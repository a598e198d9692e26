#include "standalone/scheduler/victims.hpp"

#include <algorithm>

namespace davit::standalone {
namespace {

// A busy model keeps its room for so many times what a swap there and back takes, which bounds the time lost to swaps.
constexpr int turn_factor = 2;
constexpr Duration shortest_turn = 2s;
constexpr Duration longest_turn = 2min;
// For a model whose requests wait for it. It is less than a request is held by default.
constexpr Duration longest_start = 10min;
// No caller who pauses for longer is waited for.
constexpr Duration longest_short_pause = 2500ms;
// A model that has just been applied is about to get its first request.
constexpr Duration first_request_time = 2s;

enum class Tier : std::uint8_t { warm, unneeded, outranked, turn_over, not_due };

struct Candidate {
  const Occupant* occupant;
  Tier tier;

  [[nodiscard]] auto group() const { return std::pair(tier, occupant->model.priority()); }
  [[nodiscard]] Duration cost() const {
    return tier == Tier::warm ? occupant->model.start_time : occupant->model.return_time;
  }
  [[nodiscard]] TimePoint last_used() const {
    const std::optional<scaling::Activity>& activity = occupant->activity;
    if (activity && activity->requests() > 0) return TimePoint::max();
    return activity ? activity->idle_since().value_or(TimePoint()) : occupant->phase_since;
  }
};

// Times that are measured are never equal, so those near the least count as that, and the longest unused goes first.
std::vector<Victim> in_order(std::vector<Candidate> candidates) {
  std::vector<Victim> victims;
  while (!candidates.empty()) {
    const Candidate cheapest =
        std::ranges::min(candidates, {}, [](const Candidate& each) { return std::pair(each.group(), each.cost()); });
    const auto next = std::ranges::min_element(candidates, {}, [&](const Candidate& each) {
      return std::tuple(each.group(), each.cost() > cheapest.cost() * 3 / 2 + 100ms, each.last_used());
    });
    victims.push_back({next->occupant, next->tier != Tier::not_due});
    candidates.erase(next);
  }
  return victims;
}

bool is_idle(const Occupant& occupant, const Waiter& waiter, TimePoint now) {
  if (occupant.phase == Phase::failing) return true;
  if (occupant.phase != Phase::serving || !occupant.activity) return false;
  if (!occupant.activity->idle_since() && now - occupant.phase_since < first_request_time) return false;
  // A pause in which the waiter could have been swapped in and used may be just that.
  return occupant.activity->is_idle(std::min(waiter.model.return_time / 2, longest_short_pause), now);
}

// For a replica that its model needs. Empty if it may not be taken.
std::optional<Tier> tier_of_busy(const Occupant& occupant, const Waiter& waiter, bool gets_turn, TimePoint now) {
  const std::strong_ordering rank = waiter.model.priority() <=> occupant.model.priority();
  if (rank > 0 && (gets_turn || waiter.model.has_waiting_requests())) return Tier::outranked;
  if (rank != 0 || !gets_turn) return std::nullopt;
  const Duration waited = now - std::max(waiter.since, occupant.phase_since);
  if (occupant.phase != Phase::serving) {
    const Duration allowed =
        occupant.model.has_waiting_requests() ? std::max(longest_start, 3 * occupant.model.start_time) : longest_turn;
    return waited >= allowed ? Tier::turn_over : Tier::not_due;
  }
  const Duration turn =
      std::clamp(turn_factor * (occupant.model.return_time + waiter.model.return_time), shortest_turn, longest_turn);
  // Only a gateway could hold the request that brings it back.
  return waited >= turn && occupant.activity ? Tier::turn_over : Tier::not_due;
}

std::vector<Candidate> warm_candidates(std::span<const Occupant* const> staying) {
  std::vector<Candidate> candidates;
  for (const Occupant* occupant : staying) {
    if (occupant->is_warm()) candidates.push_back({occupant, Tier::warm});
  }
  return candidates;
}

bool is_below_minimum(const Model& model, int replicas) { return model.claim && replicas < model.claim->min_replicas; }

// Otherwise two models that no one asks for could swap for ever.
bool may_preempt(const Waiter& waiter, int replicas) {
  return !waiter.has_made_room || !waiter.model.claim || is_below_minimum(waiter.model, replicas);
}

std::map<ObjectKey, int> replicas_among(std::span<const Occupant* const> staying) {
  std::map<ObjectKey, int> replicas;
  for (const Occupant* occupant : staying) replicas[occupant->model.key] += occupant->is_replica() ? 1 : 0;
  return replicas;
}

}  // namespace

bool is_owed_turn(const Waiter& waiter, std::span<const Occupant* const> staying) {
  const int replicas = replicas_among(staying)[waiter.model.key];
  return may_preempt(waiter, replicas) && (replicas == 0 || is_below_minimum(waiter.model, replicas));
}

std::vector<Victim> rank_victims(const Waiter& waiter, std::span<const Occupant* const> staying, TimePoint now) {
  std::vector<Candidate> candidates = warm_candidates(staying);
  std::erase_if(candidates, [&](const Candidate& each) { return each.occupant->id == waiter.warm_engine; });
  std::map<ObjectKey, int> replicas = replicas_among(staying);
  if (!may_preempt(waiter, replicas[waiter.model.key])) return in_order(std::move(candidates));
  const bool gets_turn = is_owed_turn(waiter, staying);

  for (const Occupant* occupant : staying) {
    const auto& [key, claim, return_time, start_time] = occupant->model;
    if (!occupant->is_replica() || !claim || key == waiter.model.key) continue;
    const int rest = --replicas[key];
    if (rest < claim->min_replicas || occupant->phase == Phase::pending) continue;
    if (rest == 0 && claim->prefill == waiter.model.key) continue;
    const bool is_surplus = rest >= std::max(claim->needed, 1) && (gets_turn || waiter.model.has_waiting_requests());
    const std::optional<Tier> tier = is_surplus || is_idle(*occupant, waiter, now)
                                         ? Tier::unneeded
                                         : tier_of_busy(*occupant, waiter, gets_turn, now);
    if (tier) candidates.push_back({occupant, *tier});
  }
  return in_order(std::move(candidates));
}

std::vector<Victim> rank_warm_engines(std::span<const Occupant* const> staying) {
  return in_order(warm_candidates(staying));
}

}  // namespace davit::standalone
