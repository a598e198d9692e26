#include "api/handover.hpp"

#include <algorithm>

namespace davit::api {

std::optional<Handover> find_handover(const Pods& pods, WallTime now) {
  if (std::ranges::any_of(pods, [](const PodPtr& pod) { return is_serving(*pod); })) return std::nullopt;
  for (const PodPtr& pod : pods) {
    // A pod that is preempted, or whose node is short of something, must give up its room at once.
    const StatusCondition& disruption = pod->status.conditions.get("DisruptionTarget");
    const bool is_drained = disruption.status == true && disruption.reason == "EvictionByEvictionAPI";
    const std::optional<WallTime>& killed_at = pod->metadata.deletion_timestamp;
    if (!is_drained || !killed_at || !pod->status.conditions.is_true("Ready")) continue;
    const WallTime since = disruption.last_transition_time.value_or(*killed_at);
    const WallTime until = *killed_at - (*killed_at - since) / 5;
    if (now < until && pod->metadata.label(no_successor_label).empty()) return Handover{pod, since, until};
  }
  return std::nullopt;
}

}  // namespace davit::api
