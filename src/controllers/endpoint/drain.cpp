#include "controllers/endpoint/drain.hpp"

#include <algorithm>

#include "kube/events.hpp"

namespace davit::controllers::endpoint {

bool has_no_successor(const api::Handover& handover, const Observed& observed, const Options& options, WallTime now) {
  if (observed.desired_replicas() == 0) return true;
  const bool has_node = std::ranges::any_of(observed.pods, [](const api::PodPtr& pod) {
    return !pod->metadata.is_deleting() && !api::has_ended(*pod) && pod->status.conditions.is_true("PodScheduled");
  });
  return !has_node && observed.outlook.rules_out_node(now - handover.since, options.node_wait);
}

Result<> end_handover(const kube::Client& client, const api::ObjectMeta& endpoint, const api::Handover& handover) {
  const ObjectKey& pod = handover.evicted->metadata.key;
  const Json mark{{"metadata", {{"labels", {{api::no_successor_label, "true"}}}}}};
  TRY(kube::ignore_missing(client.merge_patch(kube::pods, pod, mark)));
  kube::record_event(client, endpoint, kube::Severity::warning, "NoSuccessor",
                     fmt::format("{} was evicted, and stops now because no other replica can start", pod.name));
  return {};
}

}  // namespace davit::controllers::endpoint
