#include "controllers/endpoint/state.hpp"

#include <algorithm>

#include "api/pod.hpp"
#include "controllers/endpoint/pod_template.hpp"

namespace davit::controllers::endpoint {
namespace {

using api::Obstacle;

// Past its grace period by this much, a pod is on a node that is gone, or held by a finalizer.
constexpr Duration stuck_margin = 1min;

struct Replicas {
  std::int64_t serving = 0;
  std::int64_t scheduled = 0;
  std::int64_t older = 0;
  // The gravest among those of the active revision.
  std::optional<Obstacle> obstacle;
};

Replicas survey(const Observed& observed, const std::string& revision) {
  Replicas replicas;
  for (const kube::Object& pod : observed.pods) {
    if (is_deleting(*pod) || api::has_ended(*pod)) continue;
    if (label_of(*pod, revision_label) != revision) {
      ++replicas.older;
      continue;
    }
    std::optional<Obstacle> obstacle = api::obstacle_of(*pod);
    replicas.serving += obstacle ? 0 : 1;
    replicas.scheduled += obstacle && obstacle->kind == Obstacle::Kind::unscheduled ? 0 : 1;
    if (obstacle && (!replicas.obstacle || obstacle->kind > replicas.obstacle->kind)) {
      obstacle->message = fmt::format("{}: {}", name_of(*pod), obstacle->message);
      replicas.obstacle = std::move(obstacle);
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

State judge_replicas(const Json& object, const Replicas& replicas, const Observed& observed) {
  const std::int64_t desired = observed.desired_replicas();
  const std::string count = fmt::format("{} of {} ready", replicas.serving, counted(desired, "replica"));
  if (replicas.serving == desired && replicas.older == 0 && observed.is_settled() &&
      integer_at(*observed.deployment, "status.readyReplicas") == desired) {
    return {"DeploymentComplete", desired == 0 ? std::string(api::scaled_to_zero_reason) : "Success", count};
  }
  if (condition_holds(*observed.deployment, "ReplicaFailure")) {
    const Json& failure = condition_of(*observed.deployment, "ReplicaFailure");
    return {"DeploymentFailed", text_at_or(failure, "reason", "FailedCreate"), text_at(failure, "message")};
  }
  const Obstacle obstacle = replicas.obstacle.value_or(Obstacle{.reason = "InProgress"});
  const std::string message = obstacle.message.empty() ? count : fmt::format("{}; {}", count, obstacle.message);
  if (obstacle.kind == Obstacle::Kind::failing && replicas.serving == 0) {
    return {"DeploymentFailed", obstacle.reason, message};
  }
  if (observed.is_past_deadline()) {
    const std::int64_t seconds = api::read_endpoint(object).deadline_seconds;
    return {"DeploymentFailed", "ProgressDeadlineExceeded",
            fmt::format("no progress within maxDeployTimeInSeconds ({}): {}", seconds, message)};
  }
  const bool nothing_runs = replicas.scheduled + replicas.older == 0 && desired > 0;
  return {nothing_runs ? "DeploymentPending" : "DeploymentInProgress", obstacle.reason, message};
}

}  // namespace

State judge_deployment(const Json& object, const Attempt& attempt, const Observed& observed) {
  if (attempt.error) return {"DeploymentFailed", std::string(reason_for(*attempt.error)), attempt.error->text()};
  if (!attempt.waiting_for.empty() || !observed.deployment) {
    return {"DeploymentPending", "Waiting", "waiting for " + attempt.waiting_for};
  }
  const Replicas replicas = survey(observed, attempt.memo.active_revision());
  if (attempt.memo.rejection.empty()) return judge_replicas(object, replicas, observed);
  const bool fails_too = replicas.obstacle && replicas.obstacle->kind == Obstacle::Kind::failing;
  return {"DeploymentFailed", fails_too ? replicas.obstacle->reason : std::string(api::restoring_reason),
          fmt::format(
              "the edit was rolled back, and is tried again at the next change to the worker or to modelVersion: {}",
              attempt.memo.rejection)};
}

State judge_deletion(const Attempt& attempt, const Observed& observed, WallTime now) {
  if (attempt.error) return {"DeletionFailed", std::string(reason_for(*attempt.error)), attempt.error->text()};
  if (!observed.deployment && observed.pods.empty()) {
    return {"DeletionComplete", "Success", "all replicas have stopped"};
  }
  const std::string count = counted(std::ssize(observed.pods), "replica");
  if (observed.deployment && !is_deleting(*observed.deployment)) {
    return {"DeletionPending", "Pending", count + " to stop"};
  }
  for (const kube::Object& pod : observed.pods) {
    const auto due = parse_time(text_at(*pod, "metadata.deletionTimestamp"));
    if (!due || now < *due + stuck_margin) continue;
    return {"DeletionFailed", "PodStuck",
            fmt::format("{} has outlived its grace period; check its node and its finalizers", name_of(*pod))};
  }
  return {"DeletionInProgress", "InProgress", fmt::format("waiting for {} to drain and stop", count)};
}

std::int64_t count_serving(const Observed& observed) {
  return std::ranges::count_if(observed.pods, [](const kube::Object& pod) { return api::is_serving(*pod); });
}

}  // namespace davit::controllers::endpoint
