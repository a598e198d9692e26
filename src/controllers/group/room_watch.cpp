#include "controllers/group/room_watch.hpp"

#include <algorithm>

#include "api/endpoint.hpp"
#include "api/node_demands.hpp"

namespace davit::controllers::group {
namespace {

void keep_fitting_fields(api::Node& node) {
  node.metadata.annotations.clear();
  node.status = {.allocatable = std::move(node.status.allocatable)};
}

void keep_key(api::Pod& pod) { pod = {.metadata = {.key = pod.metadata.key}}; }

}  // namespace

RoomWatch::RoomWatch(const kube::Client& client, const endpoint::Options& options)
    : single_replicas_(
          client, kube::pods,
          {.query = {options.ns, fmt::format("{},!{}", api::endpoint_children_selector, api::group_size_label)},
           .on_change =
               [this](const api::Pod& pod) {
                 if (!single_replicas_.get(pod.metadata.key)) has_replica_gone_ = true;
               },
           .trim = keep_key}) {
  // An operator for one namespace may not read nodes.
  if (options.has_nodes && options.ns.empty()) {
    nodes_.emplace(client, kube::nodes, kube::CacheOptions<api::Node>{.trim = keep_fitting_fields});
  }
}

std::optional<std::set<std::string>> RoomWatch::fitting_nodes(const Json& leader,
                                                              const api::ResourceList& demands) const {
  if (!nodes_ || !nodes_->is_synced()) return std::nullopt;
  const api::NodeDemands placement{
      .selector = at(leader, "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"),
      .tolerations = list_at(leader, "spec.tolerations")};
  const StringMap labels = string_map_at(leader, "spec.nodeSelector");
  std::set<std::string> names;
  for (const api::NodePtr& node : nodes_->all()) {
    const auto is_offered = [&](const auto& demand) {
      return api::amount_of(node->status.allocatable, demand.first) >= demand.second;
    };
    if (placement.are_met_by(*node) && std::ranges::includes(node->metadata.labels, labels) &&
        std::ranges::all_of(demands, is_offered)) {
      names.insert(node->metadata.key.name);
    }
  }
  return names;
}

bool RoomWatch::has_room_been_freed(const std::vector<Group>& groups) {
  std::set<std::string> settled;
  for (const Group& group : groups) {
    const bool is_whole = group.leader && group.count_placed() == group.size();
    for (const api::PodPtr& pod : group.pods()) {
      if (is_whole || settled_.contains(pod->metadata.uid)) settled.insert(pod->metadata.uid);
    }
  }
  const bool has_member_gone = !std::ranges::includes(settled, settled_);
  settled_ = std::move(settled);
  return has_replica_gone_.exchange(false) || has_member_gone;
}

}  // namespace davit::controllers::group
