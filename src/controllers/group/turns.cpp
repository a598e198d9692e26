#include "controllers/group/turns.hpp"

#include <algorithm>

#include "api/accelerators.hpp"

namespace davit::controllers::group {
namespace {

// A pod whose grace period ends within this, or has just ended, is about to give up its room.
constexpr Duration vacating_time = 10s;

// Empty for processors, and for devices that come through claims.
std::string contested_resource(const api::Pod& pod) {
  for (const api::Container& container : pod.spec.containers) {
    const api::ResourceList accelerators = api::accelerators_in(container.limits);
    if (!accelerators.empty()) return accelerators.begin()->first;
  }
  return {};
}

bool is_being_placed(const Group& group) {
  if (group.is_leaving() || (!group.is_released() && group.workers.empty())) return false;
  return group.count_placed() < group.size();
}

bool is_vacating(const Group& group, WallTime now) {
  return std::ranges::any_of(group.pods(), [&](const api::PodPtr& pod) {
    const std::optional<WallTime>& due = pod->metadata.deletion_timestamp;
    return due && is_placed(*pod) && std::chrono::abs(*due - now) < vacating_time;
  });
}

bool is_waiting(const Group& group, const Histories& histories, WallTime now) {
  if (group.is_leaving() || group.is_released() || !group.workers.empty()) return false;
  const auto history = histories.find(group.lineage());
  return history == histories.end() || now >= history->second.retry_at();
}

}  // namespace

std::vector<Turn> plan_turns(std::span<const Group> groups, const Histories& histories, WallTime now) {
  Strings resources;
  std::set<std::string> taken;
  for (const Group& group : groups) {
    resources.push_back(contested_resource(*group.pods().front()));
    if (is_being_placed(group) || is_vacating(group, now)) taken.insert(resources.back());
  }
  std::vector<Turn> turns(groups.size());
  std::set<std::string> awaited;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!is_waiting(groups[i], histories, now)) continue;
    turns[i].is_due = taken.insert(resources[i]).second;
    if (!turns[i].is_due) awaited.insert(resources[i]);
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!is_being_placed(groups[i])) continue;
    // One that is not released yet was interrupted while its workers were being made.
    turns[i] = {.is_due = !groups[i].is_released(), .is_awaited = awaited.contains(resources[i])};
  }
  return turns;
}

}  // namespace davit::controllers::group
