// A leader that waits holds nothing but its share of a ResourceQuota, yet enough of them leave no group room for its
// workers. Deleting one is no help, since that wakes its ReplicaSet, which is quicker to use the share than Davit is.
// So the leader is first displaced: it gets another owner, and keeps its share while the ReplicaSet fails to replace it
// and backs off. Its deletion then wakes nobody.
#pragma once

#include <span>

#include "controllers/group/group.hpp"

namespace davit::controllers::group {

// The youngest leaders that could give their share to `group`, at most one for each worker that it lacks.
api::Pods find_quota_holders(std::span<const Group> groups, const Group& group);

// A merge patch that takes `holder` from its ReplicaSet, in favour of the group of `leader`.
Json render_displacement(const api::Pod& holder, const api::Pod& leader);

bool is_displaced(const api::Pod& pod);

}  // namespace davit::controllers::group
