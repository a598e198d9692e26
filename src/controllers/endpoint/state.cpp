#include "controllers/endpoint/state.hpp"

#include <algorithm>

#include "api/pod.hpp"
#include "controllers/endpoint/pod_template.hpp"

namespace davit::controllers::endpoint {
namespace {

using api::NotReadyReason;

// Past its grace period by this much, a pod is on a node that is gone, or held by a finalizer.
constexpr Duration stuck_margin = 1min;

struct ReplicaCounts {
  std::int64_t serving = 0;
  std::int64_t scheduled = 0;
  std::int64_t older = 0;
  // The gravest among those of the active revision.
  std::optional<NotReadyReason> not_ready;
  // The newest of that revision that a kubelet has evicted; null if there is none.
  api::PodPtr evicted;
};

ReplicaCounts count_replicas(const Observed& observed, const std::string& revision) {
  ReplicaCounts replicas;
  for (const api::PodPtr& pod : observed.pods) {
    const bool is_newest = !replicas.evicted || is_older(replicas.evicted->metadata, pod->metadata);
    if (is_newest && pod->metadata.label(revision_label) == revision && !api::describe_eviction(*pod).empty()) {
      replicas.evicted = pod;
    }
    if (pod->metadata.is_deleting() || api::has_ended(*pod)) continue;
    if (pod->metadata.label(revision_label) != revision) {
      ++replicas.older;
      continue;
    }
    std::optional<NotReadyReason> not_ready = api::why_not_ready(*pod);
    replicas.serving += not_ready ? 0 : 1;
    replicas.scheduled += not_ready && not_ready->kind == NotReadyReason::Kind::unscheduled ? 0 : 1;
    if (not_ready && (!replicas.not_ready || not_ready->kind > replicas.not_ready->kind)) {
      not_ready->message = fmt::format("{}: {}", pod->metadata.key.name, not_ready->message);
      replicas.not_ready = std::move(not_ready);
    }
  }
  return replicas;
}

std::string_view reason_for(const Error& error) {
  switch (error.code) {
    case Code::denied: return "Refused";
    case Code::not_found: return "NotFound";
    case Code::already_exists: return "NameTaken";
    case Code::no_space: return "NoSpace";
    default: return "InvalidSpec";
  }
}

std::string describe_progress(const std::string& count, const ReplicaCounts& replicas, const Observed& observed) {
  Strings parts{count};
  if (replicas.not_ready && !replicas.not_ready->message.empty()) parts.push_back(replicas.not_ready->message);
  if (observed.outlook.kind == NodeOutlook::Kind::coming) {
    parts.push_back("a node is coming: " + observed.outlook.message);
  } else if (observed.outlook.kind == NodeOutlook::Kind::undecided) {
    parts.emplace_back("waiting to hear whether the autoscaler adds a node");
  }
  if (replicas.evicted) parts.push_back(api::describe_eviction(*replicas.evicted));
  return join(parts, "; ");
}

// The Deployment goes on quoting a refusal until a pod of the template that replaced the refused one exists.
bool is_mended(const std::string& refusal, const RolloutState& rollout) {
  return is_host_path_refusal(refusal) &&
         std::ranges::none_of(list_at(rollout.active(), "spec.volumes"),
                              [](const Json& volume) { return volume.contains("hostPath"); });
}

State state_of_refusal(const std::string& refusal, const RolloutState& rollout, const Observed& observed) {
  if (is_mended(refusal, rollout)) {
    return {"DeploymentPending", "Retrying", "trying without a hostPath, since " + refusal};
  }
  if (!is_quota_refusal(refusal)) {
    const std::string& reason = observed.deployment->status.conditions.get("ReplicaFailure").reason;
    return {"DeploymentFailed", reason.empty() ? "FailedCreate" : reason, refusal};
  }
  // A rollout makes its own room.
  const bool is_making_room = rollout.in_place || !rollout.starved_since.empty();
  return {is_making_room ? "DeploymentInProgress" : "DeploymentFailed", std::string(api::exceeded_quota_reason),
          refusal};
}

State state_of_replicas(const api::Endpoint& endpoint, const RolloutState& rollout, const ReplicaCounts& replicas,
                        const Observed& observed) {
  const std::int64_t desired = observed.desired_replicas();
  const std::string count = fmt::format("{} of {} ready", replicas.serving, counted(desired, "replica"));
  if (replicas.serving == desired && replicas.older == 0 && observed.is_settled() &&
      observed.deployment->status.ready_replicas == desired) {
    return {"DeploymentComplete", desired == 0 ? std::string(api::scaled_to_zero_reason) : "Success", count};
  }
  if (const std::string refusal = observed.refusal_for(rollout.active_revision()); !refusal.empty()) {
    return state_of_refusal(refusal, rollout, observed);
  }
  const NotReadyReason not_ready = replicas.not_ready.value_or(NotReadyReason{.reason = "InProgress"});
  const std::string message = describe_progress(count, replicas, observed);
  if (not_ready.kind == NotReadyReason::Kind::failing && replicas.serving == 0) {
    return {"DeploymentFailed", not_ready.reason, message};
  }
  if (observed.is_past_deadline()) {
    return {"DeploymentFailed", "ProgressDeadlineExceeded",
            fmt::format("no progress within maxDeployTimeInSeconds ({}): {}", endpoint.deadline_seconds, message)};
  }
  const bool nothing_runs = replicas.scheduled + replicas.older == 0 && desired > 0;
  return {nothing_runs ? "DeploymentPending" : "DeploymentInProgress", not_ready.reason, message};
}

State state_of_role(const api::Endpoint& endpoint, const RolloutState& rollout, const Observed& observed) {
  const ReplicaCounts replicas = count_replicas(observed, rollout.active_revision());
  if (rollout.rejection.empty()) return state_of_replicas(endpoint, rollout, replicas, observed);
  const bool fails_too = replicas.not_ready && replicas.not_ready->kind == NotReadyReason::Kind::failing;
  return {"DeploymentFailed", fails_too ? replicas.not_ready->reason : std::string(api::restoring_reason),
          fmt::format(
              "the edit was rolled back, and is tried again at the next change to the worker or to modelVersion: {}",
              rollout.rejection)};
}

// A role that only waits for the other has the least to tell.
int gravity_of(const State& state, const RolloutState& rollout) {
  if (state.name == "DeploymentComplete") return 0;
  if (state.name == "DeploymentFailed") return 4;
  if (rollout.hold == RolloutState::Hold::waiting) return 1;
  return state.name == "DeploymentPending" ? 3 : 2;
}

}  // namespace

State deployment_state(const api::EndpointConfig& config, const ReconcileResult& result,
                       const ObservedRoles& observed) {
  if (result.error) return {"DeploymentFailed", std::string(reason_for(*result.error)), result.error->text()};
  if (!result.waiting_for.empty() || !observed.decode.deployment) {
    return {"DeploymentPending", "Waiting", "waiting for " + result.waiting_for};
  }
  State decode = state_of_role(config.endpoint, result.rollout, observed.decode);
  if (!config.roles || !observed.prefill.deployment || observed.prefill.deployment->metadata.is_deleting()) {
    return decode;
  }

  const State prefill = state_of_role(config.endpoint, result.prefill_rollout, observed.prefill);
  // Gateways hold no request for an endpoint that has failed, though decoders that wake or start could answer it alone.
  const bool may_answer_alone =
      count_serving(observed.decode) == 0 && !decoders_need_prefill(result.rollout, observed.decode);
  const bool is_excused = prefill.name == "DeploymentFailed" && may_answer_alone;
  const bool is_prefill =
      !is_excused && gravity_of(prefill, result.prefill_rollout) > gravity_of(decode, result.rollout);
  State state = is_prefill ? prefill : decode;
  if (state.name == "DeploymentComplete") {
    state.message = describe_roles(*config.roles, observed).message;
  } else if (result.rollout.rejection.empty()) {
    state.message.insert(0, is_prefill ? "prefill: " : "decode: ");
  }
  return state;
}

State deletion_state(const ReconcileResult& result, const Observed& observed, WallTime now) {
  if (result.error) return {"DeletionFailed", std::string(reason_for(*result.error)), result.error->text()};
  if (!observed.deployment && observed.pods.empty()) {
    return {"DeletionComplete", "Success", "all replicas have stopped"};
  }
  const std::string count = counted(std::ssize(observed.pods), "replica");
  if (observed.deployment && !observed.deployment->metadata.is_deleting()) {
    return {"DeletionPending", "Pending", count + " to stop"};
  }
  for (const api::PodPtr& pod : observed.pods) {
    const std::optional<WallTime>& due = pod->metadata.deletion_timestamp;
    if (!due || now < *due + stuck_margin) continue;
    return {"DeletionFailed", "PodStuck",
            fmt::format("{} has outlived its grace period; check its node and its finalizers", pod->metadata.key.name)};
  }
  return {"DeletionInProgress", "InProgress", fmt::format("waiting for {} to drain and stop", count)};
}

std::int64_t count_serving(const Observed& observed) {
  return std::ranges::count_if(observed.pods, [](const api::PodPtr& pod) { return api::is_serving(*pod); });
}

}  // namespace davit::controllers::endpoint
