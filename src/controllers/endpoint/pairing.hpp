// A gateway pairs only replicas of one revision, so two roles that rolled out each at its own pace could be left with
// no pair. These are the limits that one role's progress sets on the other's rollout.
#pragma once

#include "controllers/endpoint/pod_counts.hpp"

namespace davit::controllers::endpoint {

// As they stand for an endpoint without roles, but for `is_proven`.
struct Pairing {
  // Whether the revision serves, in each role that has replicas.
  bool is_proven = false;
  // Whether it serves in the other role, at least.
  bool partner_serves = false;
  // Whether the other role has no older pods, and so needs no way back.
  bool is_partner_done = true;
  // Whether an old replica may stop before its successor starts.
  bool may_make_way = true;
  // Whether the other role has an extra replica, whose room it can still give up.
  bool may_get_room = false;
  // Why the other role needs the room of this one's extra replica; empty unless it does.
  std::string partner_lacks_room;
  // Why the other role cannot reach the revision; empty while it may.
  std::string partner_failure;
  RolloutState::Hold hold = RolloutState::Hold::none;
};

// For the revision that `rollout` wants. `partner` may be null.
Pairing find_pairing(const RolloutState& rollout, const PodCounts& own, const Partner* partner);

}  // namespace davit::controllers::endpoint
