#include "standalone/deployments/plan.hpp"

#include <algorithm>

#include "base/digest.hpp"

namespace davit::standalone {
namespace {

using api::Pods;

constexpr const char* complete_reason = "NewReplicaSetAvailable";

// A count, or a percentage of `replicas`.
std::int64_t resolve_share(const Json& share, std::int64_t replicas, bool round_up) {
  if (share.is_number_integer()) return share.get<std::int64_t>();
  const std::int64_t percent = parse_number<int>(cut(text_at(share), '%').first).value_or(25);
  return (replicas * percent + (round_up ? 99 : 0)) / 100;
}

class RolloutPlanner {
 public:
  RolloutPlanner(const api::Deployment& deployment, const Pods& pods, WallTime now)
      : deployment_(deployment), now_(now), replicas_(deployment.spec.replicas), hash_(template_hash(deployment)) {
    for (const api::PodPtr& pod : pods) {
      const bool is_current = pod->metadata.label(template_label) == hash_;
      if (pod->metadata.is_deleting()) {
        old_ones_leaving_ = old_ones_leaving_ || !is_current;
      } else {
        (is_current ? current_ : old_).push_back(pod);
      }
    }
    // The first to go are those that cannot serve, then the cheapest, then the newest.
    const auto worth = [this](const api::PodPtr& pod) {
      const int cost =
          parse_number<int>(pod->metadata.annotation("controller.kubernetes.io/pod-deletion-cost")).value_or(0);
      return std::tuple(is_available(pod), api::is_serving(*pod), pod->status.conditions.is_true("PodScheduled"), cost,
                        now_ - pod->metadata.creation_timestamp);
    };
    std::ranges::sort(current_, {}, worth);
    std::ranges::sort(old_, {}, worth);
  }

  RolloutPlan make() {
    const std::int64_t surplus = std::max<std::int64_t>(std::ssize(current_) - replicas_, 0);
    plan_.remove.assign(current_.begin(), current_.begin() + surplus);
    if (surplus == 0 && (old_.empty() || !deployment_.spec.paused)) {
      deployment_.spec.strategy.type == "Recreate" ? recreate() : roll();
    }
    write_status();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool is_available(const api::PodPtr& pod) const {
    const WallTime since = pod->status.conditions.get("Ready").last_transition_time.value_or(now_);
    const Duration needed = deployment_.spec.min_ready_seconds * 1s;
    return api::is_serving(*pod) && (needed == 0s || now_ - since >= needed);
  }

  [[nodiscard]] std::int64_t available_in(const Pods& pods) const {
    return std::ranges::count_if(pods, [this](const api::PodPtr& pod) { return is_available(pod); });
  }

  [[nodiscard]] std::int64_t surge() const {
    return resolve_share(deployment_.spec.strategy.max_surge, replicas_, true);
  }

  [[nodiscard]] std::int64_t min_available() const {
    const std::int64_t unavailable = resolve_share(deployment_.spec.strategy.max_unavailable, replicas_, false);
    return std::max<std::int64_t>(replicas_ - (unavailable == 0 && surge() == 0 ? 1 : unavailable), 0);
  }

  void recreate() {
    plan_.remove = old_;
    if (old_.empty() && !old_ones_leaving_) plan_.create = replicas_ - std::ssize(current_);
  }

  void roll() {
    const std::int64_t total = std::ssize(current_) + std::ssize(old_);
    plan_.create = std::max<std::int64_t>(std::min(replicas_ - std::ssize(current_), replicas_ + surge() - total), 0);
    // An old pod that is unavailable now may recover, so it too goes only as new ones make up for it.
    const std::int64_t spare = std::ssize(old_) + available_in(current_) - min_available();
    plan_.remove.assign(old_.begin(), old_.begin() + std::clamp<std::int64_t>(spare, 0, std::ssize(old_)));
  }

  void write_status() {
    const auto serving = [](const Pods& pods) {
      return std::ranges::count_if(pods, [](const api::PodPtr& pod) { return api::is_serving(*pod); });
    };
    const std::int64_t available = available_in(current_) + available_in(old_);
    const std::int64_t ready = serving(current_) + serving(old_);
    plan_.status = {{"observedGeneration", deployment_.metadata.generation},
                    {"replicas", current_.size() + old_.size()},
                    {"updatedReplicas", current_.size()},
                    {"readyReplicas", ready},
                    {"availableReplicas", available},
                    {"unavailableReplicas", std::max<std::int64_t>(replicas_ - available, 0)}};
    const bool enough = available >= min_available();
    Json availability =
        api::write_condition({"Available", enough, enough ? "MinimumReplicasAvailable" : "MinimumReplicasUnavailable",
                              fmt::format("{} must be available", counted(min_available(), "replica"))},
                             deployment_.status.conditions, now_);
    availability["lastUpdateTime"] = availability["lastTransitionTime"];
    plan_.status["conditions"] = Json::array({availability, progress(ready)});
    if (ready > available) plan_.recheck = 1s;
  }

  // The deadline applies from a template's first pod until it has once been complete, and each step forward renews it.
  Json progress(std::int64_t ready) {
    const api::Deployment::Status& was = deployment_.status;
    const api::StatusCondition& before = was.conditions.get("Progressing");
    const std::string message = "template " + hash_;
    const bool is_same_rollout = before.message == message;
    const WallTime progressed_at = before.last_update_time.value_or(now_);
    const auto condition = [&](bool holds, const char* reason, WallTime updated) {
      Json entry = api::write_condition({"Progressing", holds, reason, message}, was.conditions, now_);
      entry["lastUpdateTime"] = format_time(updated);
      return entry;
    };
    if (is_same_rollout && before.reason == complete_reason) return condition(true, complete_reason, progressed_at);

    const bool is_complete = old_.empty() && std::ssize(current_) == replicas_ && available_in(current_) == replicas_;
    const bool advanced =
        !is_same_rollout || is_complete || std::ssize(current_) > was.updated_replicas || ready > was.ready_replicas;
    const WallTime updated = advanced ? now_ : progressed_at;
    const Duration left = updated + deployment_.spec.progress_deadline_seconds * 1s - now_;
    if (is_complete) return condition(true, complete_reason, updated);
    if (left > 0s) plan_.recheck = left;

    const bool is_late = !advanced && left <= 0s;
    return condition(!is_late, is_late ? "ProgressDeadlineExceeded" : "ReplicaSetUpdated", updated);
  }

  const api::Deployment& deployment_;
  WallTime now_;
  std::int64_t replicas_;
  std::string hash_;
  Pods current_;
  Pods old_;
  bool old_ones_leaving_ = false;
  RolloutPlan plan_;
};

}  // namespace

std::string template_hash(const api::Deployment& deployment) {
  return sha256_hex(to_text(deployment.spec.pod_template)).substr(0, 8);
}

RolloutPlan plan_rollout(const api::Deployment& deployment, const api::Pods& pods, WallTime now) {
  return RolloutPlanner(deployment, pods, now).make();
}

}  // namespace davit::standalone
