#include "scaling/gpu_sharing.hpp"

#include <algorithm>
#include <cmath>

namespace davit::scaling {
namespace {

constexpr Duration attempt_interval = 3s;
// For a waiting pod to get what has been freed. kube-scheduler backs off from such a pod for up to ten seconds.
constexpr Duration scheduling_time = 15s;
// If that much room has not helped, something else is in the way, and all is given back for a while.
constexpr int max_futile_attempts = 3;
constexpr Duration retry_delay = 5min;

bool competes(const GpuUser& preemptor, const GpuUser& other) {
  return other.model != preemptor.model && other.gpus > 0 && has_same_gpus(preemptor, other) &&
         other.name != preemptor.other_role;
}

bool outranks(const GpuUser& preemptor, const GpuUser& other) {
  return preemptor.ns == other.ns
             ? preemptor.priority > other.priority
             : preemptor.cross_namespace_priority > std::max(other.cross_namespace_priority, other.priority);
}

int placed_under(const std::map<std::string, Ceiling>& ceilings, const GpuUser& user) {
  const auto ceiling = ceilings.find(user.name);
  return ceiling == ceilings.end() ? user.placed : std::min(user.placed, ceiling->second.replicas);
}

void lower(std::map<std::string, Ceiling>& ceilings, const GpuUser& user, const Ceiling& to) {
  Ceiling& ceiling = ceilings.try_emplace(user.name, to).first->second;
  if (to.replicas < ceiling.replicas) ceiling = to;
}

}  // namespace

// Replicas that are not needed go first, and then needed ones of lower priority, the lowest first. Nothing is taken
// unless it adds up to at least one of the preemptor's replicas.
void GpuSharing::preempt(const GpuUser& preemptor, std::span<const GpuUser> users,
                         const std::map<std::string, Ceiling>& earlier, Preemption& preemption) {
  std::vector<const GpuUser*> victims;
  for (const GpuUser& user : users) {
    if (competes(preemptor, user)) victims.push_back(&user);
  }
  std::ranges::stable_sort(victims, {},
                           [](const GpuUser* user) { return std::pair(user->priority, user->needed - user->placed); });

  const double wanted = preemptor.gpus * std::min(preemptor.unplaced, std::max(preemptor.needed - preemptor.placed, 1));
  double freed = 0;
  std::map<std::string, int> ceilings;
  for (const bool only_spare : {true, false}) {
    for (const GpuUser* victim : victims) {
      if (!only_spare && !outranks(preemptor, *victim)) continue;
      const int kept = ceilings.contains(victim->name) ? ceilings[victim->name] : placed_under(earlier, *victim);
      const int spare = kept - std::max(victim->min_replicas, only_spare ? victim->needed : 0);
      const int given = std::min(spare, static_cast<int>(std::ceil((wanted - freed) / victim->gpus - 1e-9)));
      if (given <= 0) continue;
      freed += given * victim->gpus;
      ceilings[victim->name] = kept - given;
    }
  }
  if (freed < preemptor.gpus) return;
  for (const auto& [name, replicas] : ceilings) preemption.ceilings[name] = replicas;
}

std::map<std::string, Ceiling> GpuSharing::share(std::span<const GpuUser> users, TimePoint now) {
  std::vector<const GpuUser*> preemptors;
  for (const GpuUser& user : users) {
    if (user.has_waiting_requests && user.unplaced > 0 && user.gpus > 0) preemptors.push_back(&user);
  }
  std::ranges::stable_sort(preemptors, std::greater(), [](const GpuUser* user) {
    return std::pair(user->cross_namespace_priority, user->priority);
  });

  std::map<std::string, Preemption> preemptions;
  std::map<std::string, Ceiling> ceilings;
  for (const GpuUser* preemptor : preemptors) {
    const auto known = preemptions_.find(preemptor->name);
    Preemption& preemption = preemptions[preemptor->name] =
        known != preemptions_.end() ? known->second : Preemption{.settles_at = now + 1s};
    const auto limit = [&](const GpuUser& user, int replicas) { lower(ceilings, user, {replicas, preemptor->name}); };
    const bool is_room_coming = std::ranges::any_of(
        users, [&](const GpuUser& user) { return user.leaving > 0 && preemption.ceilings.contains(user.name); });
    if (is_room_coming) preemption.settles_at = now + scheduling_time;
    if (std::exchange(preemption.placed, preemptor->placed) < preemptor->placed) preemption.attempts = 0;
    if (now >= preemption.settles_at && preemption.attempts >= max_futile_attempts) {
      preemption = {.settles_at = now + retry_delay, .placed = preemption.placed};
    }
    if (now >= preemption.settles_at) {
      const std::map<std::string, int> before = preemption.ceilings;
      preempt(*preemptor, users, ceilings, preemption);
      preemption.attempts += preemption.ceilings.empty() ? 0 : 1;
      preemption.settles_at = now + (preemption.ceilings == before ? attempt_interval : scheduling_time);
    }
    for (const GpuUser& user : users) {
      if (!competes(*preemptor, user)) continue;
      // Pods of a lower priority must not be first in line for what is freed.
      if (outranks(*preemptor, user) && !preemption.ceilings.empty()) {
        limit(user, std::max(user.placed, user.min_replicas));
      }
      const auto given = preemption.ceilings.find(user.name);
      if (given != preemption.ceilings.end()) {
        limit(user, outranks(*preemptor, user) ? given->second : std::max(given->second, user.needed));
      }
    }
  }
  preemptions_ = std::move(preemptions);
  balance_roles(users, ceilings, now);
  return ceilings;
}

void GpuSharing::balance_roles(std::span<const GpuUser> users, std::map<std::string, Ceiling>& ceilings,
                               TimePoint now) {
  std::map<std::string, RoleBalance> balances;
  for (const GpuUser& giver : users) {
    if (giver.other_role.empty()) continue;
    const auto taker = std::ranges::find(users, giver.other_role, &GpuUser::name);
    if (taker == users.end()) continue;
    RoleBalance& balance = balances[giver.name] = balances_[giver.name];
    if (const std::optional<int> most = balance.ceiling(giver, *taker, now)) {
      lower(ceilings, giver, {*most, taker->name});
    }
  }
  balances_ = std::move(balances);
}

}  // namespace davit::scaling
