#include "controllers/group/status.hpp"

#include "api/group.hpp"

namespace davit::controllers::group {
namespace {

using endpoint::NodeOutlook;

NodeOutlook outlook_of(const api::StatusCondition& group) {
  if (group.reason == api::group_reason::node_coming) {
    return {NodeOutlook::Kind::coming, "it is for a pod of the group"};
  }
  const bool is_refused = group.reason == api::group_reason::no_room || group.reason == api::group_reason::too_large;
  return {is_refused ? NodeOutlook::Kind::refused : NodeOutlook::Kind::undecided};
}

}  // namespace

std::optional<Condition> groups_placed(const api::Pods& pods) {
  std::optional<Condition> placed;
  for (const api::PodPtr& pod : pods) {
    const std::int64_t size = api::group_size_of(pod->metadata);
    if (size == 1 || pod->metadata.is_deleting() || api::has_ended(*pod)) continue;
    const api::StatusCondition& group = pod->status.conditions.get(api::group_condition);
    if (api::group_lacks_room(*pod)) return Condition{"GroupsPlaced", false, group.reason, group.message};
    if (!pod->status.conditions.is_true("PodScheduled")) {
      placed = {"GroupsPlaced", false, api::group_reason::queued, pod->metadata.key.name + " is yet to be placed"};
    } else if (!placed) {
      placed = {"GroupsPlaced", true, "Placed", fmt::format("each replica has {} pods", size)};
    }
  }
  return placed;
}

Result<NodeOutlook> find_outlook(const kube::Client& client, const api::Pods& pods) {
  api::Pods single;
  std::optional<NodeOutlook> best;
  for (const api::PodPtr& pod : pods) {
    if (api::group_size_of(pod->metadata) == 1) {
      single.push_back(pod);
    } else if (!pod->metadata.is_deleting() &&
               (api::group_lacks_room(*pod) || !pod->status.conditions.is_true("PodScheduled"))) {
      const NodeOutlook own = outlook_of(pod->status.conditions.get(api::group_condition));
      if (!best || own.kind > best->kind) best = own;
    }
  }
  return best ? Result<NodeOutlook>(*best) : NodeOutlook::find(client, single);
}

}  // namespace davit::controllers::group
