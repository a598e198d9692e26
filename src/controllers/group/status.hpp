// What an endpoint's controller learns of groups from their leaders.
#pragma once

#include "controllers/endpoint/node_outlook.hpp"

namespace davit::controllers::group {

// Empty if none of an endpoint's pods leads a group.
std::optional<Condition> groups_placed(const api::Pods& pods);
// As `NodeOutlook::find`, but a leader speaks for its whole group, even one that has given its room back.
Result<endpoint::NodeOutlook> find_outlook(const kube::Client& client, const api::Pods& pods);

}  // namespace davit::controllers::group
