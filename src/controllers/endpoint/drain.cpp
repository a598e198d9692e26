#include "controllers/endpoint/drain.hpp"

#include <algorithm>

#include "controllers/endpoint/pod_template.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {

namespace {

bool has_no_successor(const api::Handover& handover, const Observed& observed, const Options& options, WallTime now) {
  if (observed.desired_replicas() == 0) return true;
  const bool has_node = std::ranges::any_of(observed.pods, [](const api::PodPtr& pod) {
    return !pod->metadata.is_deleting() && !api::has_ended(*pod) && pod->status.conditions.is_true("PodScheduled");
  });
  const bool is_refused = !observed.refusal_for(handover.evicted->metadata.label(revision_label)).empty();
  const NodeOutlook outlook = is_refused ? NodeOutlook{NodeOutlook::Kind::refused} : observed.outlook;
  return !has_node && outlook.rules_out_node(now - handover.since, options.node_wait);
}

}  // namespace

std::string why_handover_ends(const api::Handover& handover, const Observed& observed, const Options& options,
                              WallTime now) {
  if (has_no_successor(handover, observed, options, now)) return "no other replica can start";
  if (now + 2 * handover_check_interval < handover.until) return {};
  return fmt::format("its successor is not ready after {}; raise {}", format_duration(now - handover.since),
                     api::grace_annotation);
}

Result<> end_handover(const kube::Client& client, const api::ObjectMeta& endpoint, const api::Handover& handover,
                      std::string_view cause) {
  const ObjectKey& pod = handover.evicted->metadata.key;
  const Json mark{{"metadata", {{"labels", {{api::no_successor_label, "true"}}}}}};
  TRY(kube::ignore_missing(client.merge_patch(kube::pods, pod, mark)));
  kube::record_event(client, endpoint, kube::Severity::warning, "NoSuccessor",
                     fmt::format("{} was evicted, and stops now because {}", pod.name, cause));
  return {};
}

}  // namespace davit::controllers::endpoint
