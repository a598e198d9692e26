#include "standalone/deployments/plan.hpp"

#include <algorithm>

#include "api/pod.hpp"
#include "base/digest.hpp"

namespace davit::standalone {
namespace {

using Pods = std::vector<kube::Object>;

// A count, or a percentage of `replicas`.
std::int64_t resolve_share(const Json& share, std::int64_t replicas, bool round_up) {
  if (share.is_number_integer()) return share.get<std::int64_t>();
  const std::int64_t percent = parse_number<int>(cut(text_at(share), '%').first).value_or(25);
  return (replicas * percent + (round_up ? 99 : 0)) / 100;
}

class Planner {
 public:
  Planner(const Json& deployment, const Pods& pods, WallTime now)
      : deployment_(deployment),
        now_(now),
        replicas_(integer_at(deployment, "spec.replicas")),
        hash_(template_hash(deployment)) {
    for (const kube::Object& pod : pods) {
      const bool is_current = label_of(*pod, template_label) == hash_;
      if (is_deleting(*pod)) {
        old_ones_leaving_ = old_ones_leaving_ || !is_current;
      } else {
        (is_current ? current_ : old_).push_back(pod);
      }
    }
    // The first to go are those that cannot serve, then the cheapest, then the newest.
    const auto worth = [this](const kube::Object& pod) {
      const int cost = parse_number<int>(annotation_of(*pod, "controller.kubernetes.io/pod-deletion-cost")).value_or(0);
      const auto created = parse_time(text_at(*pod, "metadata.creationTimestamp")).value_or(now_);
      return std::tuple(is_available(pod), condition_holds(*pod, "PodScheduled"), cost, now_ - created);
    };
    std::ranges::sort(current_, {}, worth);
    std::ranges::sort(old_, {}, worth);
  }

  Plan make() {
    const std::int64_t surplus = std::max<std::int64_t>(std::ssize(current_) - replicas_, 0);
    plan_.remove.assign(current_.begin(), current_.begin() + surplus);
    if (surplus == 0 && (old_.empty() || !flag_at(deployment_, "spec.paused"))) {
      text_at(deployment_, "spec.strategy.type") == "Recreate" ? recreate() : roll();
    }
    write_status();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool is_available(const kube::Object& pod) const {
    const WallTime since = parse_time(text_at(condition_of(*pod, "Ready"), "lastTransitionTime")).value_or(now_);
    const Duration needed = integer_at(deployment_, "spec.minReadySeconds") * 1s;
    return api::is_serving(*pod) && (needed == 0s || now_ - since >= needed);
  }

  [[nodiscard]] std::int64_t available_in(const Pods& pods) const {
    return std::ranges::count_if(pods, [this](const kube::Object& pod) { return is_available(pod); });
  }

  [[nodiscard]] std::int64_t surge() const {
    return resolve_share(at(deployment_, "spec.strategy.rollingUpdate.maxSurge"), replicas_, true);
  }

  [[nodiscard]] std::int64_t min_available() const {
    const std::int64_t unavailable =
        resolve_share(at(deployment_, "spec.strategy.rollingUpdate.maxUnavailable"), replicas_, false);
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
      return std::ranges::count_if(pods, [](const kube::Object& pod) { return api::is_serving(*pod); });
    };
    const std::int64_t available = available_in(current_) + available_in(old_);
    const std::int64_t ready = serving(current_) + serving(old_);
    plan_.status = {{"observedGeneration", integer_at(deployment_, "metadata.generation")},
                    {"replicas", current_.size() + old_.size()},
                    {"updatedReplicas", current_.size()},
                    {"readyReplicas", ready},
                    {"availableReplicas", available},
                    {"unavailableReplicas", std::max<std::int64_t>(replicas_ - available, 0)}};
    const bool enough = available >= min_available();
    Json availability =
        write_condition({"Available", enough, enough ? "MinimumReplicasAvailable" : "MinimumReplicasUnavailable",
                         fmt::format("{} must be available", counted(min_available(), "replica"))},
                        deployment_, now_);
    availability["lastUpdateTime"] = availability["lastTransitionTime"];
    plan_.status["conditions"] = Json::array({availability, progress()});
    if (ready > available) plan_.recheck = 1s;
  }

  // The deadline applies from a template's first pod until it has once been complete, and each step forward renews it.
  Json progress() {
    const Json& before = condition_of(deployment_, "Progressing");
    const std::string message = "template " + hash_;
    const bool is_same_rollout = text_at(before, "message") == message;
    if (is_same_rollout && text_at(before, "reason") == "NewReplicaSetAvailable") return before;
    const auto rose = [this](const std::string& count) {
      return integer_at(plan_.status, count) > integer_at(deployment_, "status." + count);
    };
    const bool is_complete = old_.empty() && std::ssize(current_) == replicas_ && available_in(current_) == replicas_;
    const bool advanced = !is_same_rollout || is_complete || rose("updatedReplicas") || rose("readyReplicas");
    const WallTime updated = advanced ? now_ : parse_time(text_at(before, "lastUpdateTime")).value_or(now_);
    const Duration left = updated + integer_at(deployment_, "spec.progressDeadlineSeconds") * 1s - now_;
    if (!is_complete && left > 0s) plan_.recheck = left;

    const bool is_late = !advanced && left <= 0s;
    const std::string reason = is_late ? "ProgressDeadlineExceeded" : "ReplicaSetUpdated";
    Json condition = write_condition(
        {"Progressing", !is_late, is_complete ? "NewReplicaSetAvailable" : reason, message}, deployment_, now_);
    condition["lastUpdateTime"] = format_time(updated);
    return condition;
  }

  const Json& deployment_;
  WallTime now_;
  std::int64_t replicas_;
  std::string hash_;
  Pods current_;
  Pods old_;
  bool old_ones_leaving_ = false;
  Plan plan_;
};

}  // namespace

std::string template_hash(const Json& deployment) {
  return sha256_hex(to_text(at(deployment, "spec.template"))).substr(0, 8);
}

Plan plan_rollout(const Json& deployment, const std::vector<kube::Object>& pods, WallTime now) {
  return Planner(deployment, pods, now).make();
}

}  // namespace davit::standalone
