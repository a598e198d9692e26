// The objects that a leader owns. They are made from the leader itself, so they are always of its revision.
#pragma once

#include "base/object.hpp"

namespace davit::controllers::group {

// The leader as it goes to the scheduler. The others are made from this. It keeps a port that it has already.
Json render_released(Json leader, std::uint16_t port, std::int64_t earlier_failures);

// Gives the leader a name before it has an address, so that all the pods can be placed at once.
Json render_leader_service(const Json& leader);
// That name, as the leader's namespace resolves it.
std::string leader_host_name(const Json& leader);
Json render_group_policy(const Json& leader);
Json render_worker(const Json& leader, std::int64_t rank, const std::string& leader_host);

}  // namespace davit::controllers::group
