#include "controllers/endpoint/pairing.hpp"

namespace davit::controllers::endpoint {
namespace {

bool is_up(const PodCounts& pods) { return pods.serving > 0 || pods.desired == 0; }

// Stopping a role's only replica breaks the old pair, so the other role gets as far as it can first.
bool may_make_way(const PodCounts& own, const PodCounts& other, bool is_other_in_place) {
  if (own.desired > 1 || own.older_serving == 0 || is_up(other)) return true;
  const bool is_other_stuck = is_other_in_place || !other.no_room.empty();
  return is_other_stuck && (other.desired == 1 || other.older_serving == 0);
}

}  // namespace

Pairing find_pairing(const RolloutState& rollout, const PodCounts& own, const Partner* partner) {
  if (partner == nullptr || label_of(rollout.wanted, api::role_label).empty()) return {.is_proven = own.serving > 0};
  const PodCounts other = count_pods(partner->observed, rollout.wanted_revision());
  Pairing pairing{.is_proven = is_up(own) && is_up(other) && own.serving + other.serving > 0,
                  .partner_serves = other.serving > 0,
                  .is_partner_done = other.older == 0,
                  .may_make_way = may_make_way(own, other, partner->rollout.in_place),
                  .may_get_room = other.has_surged() && other.scheduled > 0};
  if (is_up(other)) return pairing;

  if (own.older_serving > 0 && rollout.rejection.empty()) {
    pairing.hold = own.serving > 0 ? RolloutState::Hold::waiting : RolloutState::Hold::starting;
  }
  // The scheduler may have given this role the room that the other freed for itself.
  const bool has_made_way = other.scheduled + other.leaving == 0 && other.older < other.desired;
  if (has_made_way && own.has_surged() && own.serving > 0) pairing.partner_lacks_room = other.no_room;
  if (partner->observed.is_past_deadline()) pairing.partner_failure = past_deadline_rejection;
  if (!other.failure.empty()) pairing.partner_failure = other.failure;
  return pairing;
}

}  // namespace davit::controllers::endpoint
