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
    return due && api::is_placed(*pod) && std::chrono::abs(*due - now) < vacating_time;
  });
}

bool is_waiting(const Group& group, const Histories& histories, WallTime now) {
  if (!group.is_alone()) return false;
  const auto history = histories.find(group.lineage());
  return history == histories.end() || now >= history->second.retry_at();
}

}  // namespace

std::vector<Turn> plan_turns(std::span<const Group> groups, const Histories& histories,
                             const MayShareNodes& may_share_nodes, WallTime now) {
  std::vector<Turn> turns(groups.size());
  // Those that others must wait for.
  std::vector<size_t> ahead;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (is_being_placed(groups[i]) || is_vacating(groups[i], now)) ahead.push_back(i);
    // It was interrupted while its workers were being made.
    turns[i].is_due = is_being_placed(groups[i]) && !groups[i].is_released();
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!is_waiting(groups[i], histories, now)) continue;
    const auto rival = std::ranges::find_if(ahead, [&](size_t other) {
      return contested_resource(*groups[other].pods().front()) == contested_resource(*groups[i].leader) &&
             may_share_nodes(groups[other], groups[i]);
    });
    if (rival != ahead.end()) {
      turns[*rival].is_awaited = true;
    } else {
      turns[i].is_due = true;
      ahead.push_back(i);
    }
  }
  return turns;
}

}  // namespace davit::controllers::group
