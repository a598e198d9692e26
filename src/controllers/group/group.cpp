#include "controllers/group/group.hpp"

#include <algorithm>

namespace davit::controllers::group {

api::Pods Group::pods() const {
  api::Pods all = workers;
  if (leader) all.insert(all.begin(), leader);
  return all;
}

bool Group::is_leaving() const { return !leader || leader->metadata.is_deleting() || api::has_ended(*leader); }

std::int64_t Group::count_placed() const {
  return std::ranges::count_if(pods(), [](const api::PodPtr& pod) { return api::is_placed(*pod); });
}

std::string Group::lineage() const {
  return leader->metadata.controller.uid + leader->metadata.label("pod-template-hash");
}

std::int64_t Group::earlier_failures() const {
  return parse_number<std::uint16_t>(leader->metadata.annotation(failures_annotation)).value_or(0);
}

api::ResourceList Group::demands() const {
  api::ResourceList sum;
  for (const api::Container& container : leader->spec.containers) {
    api::ResourceList amounts = container.requests;
    amounts.insert(container.limits.begin(), container.limits.end());
    for (const auto& [name, amount] : amounts) sum[name] += amount;
  }
  return sum;
}

std::vector<Group> gather_groups(const api::Pods& pods) {
  // With the namespace, since a pod can name any uid as its owner's.
  std::map<ObjectKey, Group> by_leader;
  for (const api::PodPtr& pod : pods) {
    const api::ObjectMeta& metadata = pod->metadata;
    if (api::is_group_worker(metadata)) {
      if (metadata.controller.kind == "Pod") {
        by_leader[{metadata.key.ns, metadata.controller.uid}].workers.push_back(pod);
      }
    } else if (api::group_size_of(metadata) > 1) {
      by_leader[{metadata.key.ns, metadata.uid}].leader = pod;
    }
  }
  std::vector<Group> groups;
  groups.reserve(by_leader.size());
  for (auto& [key, group] : by_leader) groups.push_back(std::move(group));
  std::ranges::sort(groups, api::is_older, [](const Group& group) -> const api::ObjectMeta& {
    return (group.leader ? group.leader : group.workers.front())->metadata;
  });
  return groups;
}

}  // namespace davit::controllers::group
