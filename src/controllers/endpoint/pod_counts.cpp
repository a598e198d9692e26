#include "controllers/endpoint/pod_counts.hpp"

#include "controllers/endpoint/compile_cache.hpp"

namespace davit::controllers::endpoint {

PodCounts count_pods(const Observed& observed, const std::string& revision) {
  PodCounts pods{.desired = observed.desired_replicas(), .refusal = observed.refusal_for(revision)};
  if (is_quota_refusal(pods.refusal)) pods.no_room = pods.refusal;
  const auto was_evicted = [&](const api::PodPtr& pod) {
    return pod->status.reason == "Evicted" && pod->metadata.label(api::revision_label) == revision;
  };
  const auto has_weights = [](const api::PodPtr& pod) { return pod->status.phase == "Running"; };
  pods.is_evicted = std::ranges::any_of(observed.pods, was_evicted) && std::ranges::none_of(observed.pods, has_weights);
  for (const api::PodPtr& pod : observed.pods) {
    if (api::has_ended(*pod)) continue;
    if (pod->metadata.is_deleting()) {
      ++pods.leaving;
    } else if (pod->metadata.label(api::revision_label) != revision) {
      ++pods.older;
      pods.older_serving += api::is_serving(*pod) ? 1 : 0;
    } else if (const auto not_ready = api::why_not_ready(*pod);
               not_ready && not_ready->kind == api::NotReadyReason::Kind::unscheduled) {
      if (not_ready->message.contains("Insufficient") || not_ready->message.contains("cannot allocate all claims")) {
        pods.no_room = not_ready->message;
      }
    } else {
      ++pods.scheduled;
      pods.serving += not_ready ? 0 : 1;
      // An edit is not to blame for a node's folder.
      if (not_ready && not_ready->kind == api::NotReadyReason::Kind::failing && !is_compile_cache_failure(*not_ready)) {
        pods.failure = not_ready->message;
      }
    }
  }
  return pods;
}

}  // namespace davit::controllers::endpoint
