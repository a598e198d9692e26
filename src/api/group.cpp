#include "api/group.hpp"

#include <algorithm>

#include "api/endpoint.hpp"

namespace davit::api {

Result<std::int64_t> read_group_size(const Json& endpoint) {
  const std::string& text = annotation_of(endpoint, nodes_annotation);
  const std::int64_t size = text.empty() ? 1 : parse_number<std::int64_t>(trim(text)).value_or(0);
  if (size >= 1 && size <= max_group_size) return size;
  return fail(Code::invalid, "{} holds \"{}\"", nodes_annotation, shorten(text, 80))
      .next_step("write a number from 1 to {}", max_group_size);
}

std::int64_t group_size_of(const ObjectMeta& pod) {
  // An endpoint's labels reach its pods, and one may be there in place of the annotation.
  if (pod.label(group_rank_label).empty()) return 1;
  return std::clamp<std::int64_t>(parse_number<std::int64_t>(pod.label(group_size_label)).value_or(1), 1,
                                  max_group_size);
}

bool is_group_worker(const ObjectMeta& pod) { return group_size_of(pod) > 1 && pod.label(group_rank_label) != "0"; }

bool group_lacks_room(const Pod& leader) {
  const std::string& reason = leader.status.conditions.get(group_condition).reason;
  return reason == group_reason::unschedulable || reason == group_reason::node_coming ||
         reason == group_reason::no_room || reason == group_reason::too_large;
}

std::optional<NotReadyReason> why_group_not_ready(const Pod& pod) {
  using enum NotReadyReason::Kind;
  if (group_size_of(pod.metadata) == 1 || is_group_worker(pod.metadata)) return std::nullopt;
  const StatusCondition& group = pod.status.conditions.get(group_condition);
  if (group.status == true || group.reason == group_reason::starting) return std::nullopt;
  if (group.type.empty()) return NotReadyReason{starting, group_reason::queued, "its group is yet to be placed"};
  if (group_lacks_room(pod)) return NotReadyReason{unscheduled, group.reason, group.message};
  const bool fails = group.reason == group_reason::crash_loop || group.reason == group_reason::worker_failing;
  return NotReadyReason{fails ? failing : starting, group.reason, group.message};
}

}  // namespace davit::api
