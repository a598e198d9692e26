// Tells a group without room whether it could ever fit, and when it is worth trying again.
#pragma once

#include <atomic>

#include "api/node.hpp"
#include "controllers/endpoint/options.hpp"
#include "controllers/group/group.hpp"
#include "kube/cache.hpp"

namespace davit::controllers::group {

class RoomWatch {
 public:
  RoomWatch(const kube::Client& client, const endpoint::Options& options);

  // The names of the nodes that could hold a pod like `leader` if they were empty. No set where nodes cannot be seen.
  [[nodiscard]] std::optional<std::set<std::string>> fitting_nodes(const Json& leader,
                                                                   const api::ResourceList& demands) const;
  // Whether, since the last call, a pod has gone that was a replica by itself or part of a whole group. What other
  // groups give back does not count, or two that cannot fit would wake each other without end.
  bool has_room_been_freed(const std::vector<Group>& groups);

 private:
  // The uids of the pods of whole groups.
  std::set<std::string> settled_;
  std::atomic<bool> has_replica_gone_ = false;
  std::optional<kube::Cache<api::Node>> nodes_;
  kube::Cache<api::Pod> single_replicas_;
};

}  // namespace davit::controllers::group
