#include "controllers/group/history.hpp"

namespace davit::controllers::group {
namespace {

// A group that was ready for this long was working, however many had failed before it.
constexpr Duration steady_service = 1min;
// As a kubelet backs off from a container, whose first restart is also prompt.
constexpr Duration first_failure_wait = 10s;
// Long enough for a rollout to conclude that there is no room, and to make some.
constexpr Duration first_shortage_wait = 1min;
constexpr Duration longest_wait = 5min;

Duration doubled(Duration first, std::int64_t times) {
  return std::min(longest_wait, first * (std::int64_t{1} << std::min<std::int64_t>(times, 16)));
}

WallTime formed_at(const Group& group, WallTime now) {
  return group.leader->status.conditions.get(api::group_condition).last_transition_time.value_or(now);
}

}  // namespace

void History::note_failure(const Group& group, std::string message, WallTime now) {
  const bool was_steady = group.is_formed() && now - formed_at(group, now) >= steady_service;
  const std::int64_t count = std::max(failure.count, 1 + (was_steady ? 0 : group.earlier_failures()));
  failure = {count, count > 1 ? api::group_reason::crash_loop : api::group_reason::restarting, std::move(message), now,
             count > 1 ? now + doubled(first_failure_wait, count - 2) : now};
}

void History::note_refusal(std::string message, WallTime now) {
  failure = {failure.count + 1, api::group_reason::worker_failing, std::move(message), now,
             now + doubled(first_failure_wait, failure.count)};
}

void History::note_shortage(const Condition& condition, std::optional<std::int64_t> nodes, WallTime now) {
  const bool is_too_large = condition.reason == api::group_reason::too_large;
  shortage = {shortage.count + 1, condition.reason, condition.message, now,
              now + (is_too_large ? longest_wait : doubled(first_shortage_wait, shortage.count))};
  fitting_nodes = nodes.value_or(INT64_MAX);
}

void History::note_progress(const Group& group, WallTime now) {
  last_seen = now;
  // Timestamps are whole seconds.
  const auto is_since = [](WallTime time, const Setback& setback) { return time + 1s > setback.at; };
  if (group.is_formed() && group.earlier_failures() > 0 && is_since(formed_at(group, now), failure)) failure = {};
  const bool is_whole = group.count_placed() == group.size();
  if (is_whole && is_since(group.workers.front()->metadata.creation_timestamp, shortage)) shortage = {};
}

void History::note_freed_room() {
  if (shortage.reason != api::group_reason::too_large) shortage.retry_at = {};
}

void History::note_nodes(std::int64_t nodes, std::int64_t group_size) {
  if (nodes > fitting_nodes && nodes >= group_size) shortage.retry_at = {};
}

}  // namespace davit::controllers::group
