#include "controllers/group/quota.hpp"

#include <ranges>

#include "api/endpoint.hpp"
#include "controllers/children.hpp"

namespace davit::controllers::group {

api::Pods find_quota_holders(std::span<const Group> groups, const Group& group) {
  const std::int64_t missing = group.size() - 1 - std::ssize(group.workers);
  api::Pods holders;
  for (const Group& other : groups | std::views::reverse) {
    if (&other == &group || std::ssize(holders) >= missing) break;
    if (other.is_alone() && other.leader->metadata.key.ns == group.leader->metadata.key.ns) {
      holders.push_back(other.leader);
    }
  }
  return holders;
}

// Without the label, neither Davit nor the endpoint's disruption budget takes it for a replica.
Json render_displacement(const api::Pod& holder, const api::Pod& leader) {
  return child_of(leader.metadata, kube::pods, holder.metadata.key,
                  {{"metadata", {{"uid", holder.metadata.uid}, {"labels", {{api::service_label, nullptr}}}}}});
}

bool is_displaced(const api::Pod& pod) {
  return !api::is_group_worker(pod.metadata) && pod.metadata.controller.kind == "Pod";
}

}  // namespace davit::controllers::group
