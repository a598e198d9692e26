#include "scaling/gpu_sharing.hpp"

#include <algorithm>
#include <cmath>

namespace davit::scaling {
namespace {

constexpr Duration settling_time = 3s;
// If that much room has not helped, something else is in the way, and all is given back for a while.
constexpr int most_futile_takes = 3;
constexpr Duration rest_time = 5min;

bool competes(const GpuUser& taker, const GpuUser& other) {
  const bool same_kind =
      taker.accelerator.empty() || other.accelerator.empty() || taker.accelerator == other.accelerator;
  return other.model != taker.model && other.gpus > 0 && same_kind;
}

bool outranks(const GpuUser& taker, const GpuUser& other) {
  return taker.ns == other.ns ? taker.priority > other.priority
                              : taker.outward_priority > std::max(other.outward_priority, other.priority);
}

int placed_under(const std::map<std::string, Ceiling>& ceilings, const GpuUser& user) {
  const auto ceiling = ceilings.find(user.name);
  return ceiling == ceilings.end() ? user.placed : std::min(user.placed, ceiling->second.replicas);
}

}  // namespace

// Replicas that are not needed go first, and then needed ones of lower priority, the lowest first. Nothing is taken
// unless it adds up to at least one of the taker's replicas.
void GpuSharing::take(const GpuUser& taker, std::span<const GpuUser> users,
                      const std::map<std::string, Ceiling>& earlier, Claim& claim) {
  std::vector<const GpuUser*> givers;
  for (const GpuUser& user : users) {
    if (competes(taker, user)) givers.push_back(&user);
  }
  std::ranges::stable_sort(givers, {},
                           [](const GpuUser* user) { return std::pair(user->priority, user->needed - user->placed); });

  const double wanted = taker.gpus * std::min(taker.unplaced, std::max(taker.needed - taker.placed, 1));
  double freed = 0;
  std::map<std::string, int> ceilings;
  for (const bool only_spare : {true, false}) {
    for (const GpuUser* giver : givers) {
      if (!only_spare && !outranks(taker, *giver)) continue;
      const int kept = ceilings.contains(giver->name) ? ceilings[giver->name] : placed_under(earlier, *giver);
      const int spare = kept - std::max(giver->least, only_spare ? giver->needed : 0);
      const int given = std::min(spare, static_cast<int>(std::ceil((wanted - freed) / giver->gpus - 1e-9)));
      if (given <= 0) continue;
      freed += given * giver->gpus;
      ceilings[giver->name] = kept - given;
    }
  }
  if (freed < taker.gpus) return;
  for (const auto& [name, replicas] : ceilings) claim.ceilings[name] = replicas;
}

std::map<std::string, Ceiling> GpuSharing::share(std::span<const GpuUser> users, TimePoint now) {
  std::vector<const GpuUser*> takers;
  for (const GpuUser& user : users) {
    if (user.has_waiting_requests && user.unplaced > 0 && user.gpus > 0) takers.push_back(&user);
  }
  std::ranges::stable_sort(takers, std::greater(),
                           [](const GpuUser* user) { return std::pair(user->outward_priority, user->priority); });

  std::map<std::string, Claim> claims;
  std::map<std::string, Ceiling> ceilings;
  for (const GpuUser* taker : takers) {
    const auto known = claims_.find(taker->name);
    Claim& claim = claims[taker->name] = known != claims_.end() ? known->second : Claim{.settles_at = now + 1s};
    const auto limit = [&](const GpuUser& user, int replicas) {
      Ceiling& ceiling = ceilings.try_emplace(user.name, replicas, taker->name).first->second;
      if (replicas < ceiling.replicas) ceiling = {replicas, taker->name};
    };
    const bool is_room_coming = std::ranges::any_of(
        users, [&](const GpuUser& user) { return user.leaving > 0 && claim.ceilings.contains(user.name); });
    if (is_room_coming) claim.settles_at = now + settling_time;
    if (std::exchange(claim.placed, taker->placed) < taker->placed) claim.takes = 0;
    if (now >= claim.settles_at && claim.takes >= most_futile_takes) {
      claim = {.settles_at = now + rest_time, .placed = claim.placed};
    }
    if (now >= claim.settles_at) {
      take(*taker, users, ceilings, claim);
      claim.takes += claim.ceilings.empty() ? 0 : 1;
      claim.settles_at = now + settling_time;
    }
    for (const GpuUser& user : users) {
      if (!competes(*taker, user)) continue;
      // Pods of a lower priority must not be first in line for what is freed.
      if (outranks(*taker, user) && !claim.ceilings.empty()) limit(user, std::max(user.placed, user.least));
      const auto given = claim.ceilings.find(user.name);
      if (given != claim.ceilings.end()) {
        limit(user, outranks(*taker, user) ? given->second : std::max(given->second, user.needed));
      }
    }
  }
  claims_ = std::move(claims);
  return ceilings;
}

}  // namespace davit::scaling
