#include "controllers/scaling_board.hpp"

#include "api/autoscaling.hpp"

namespace davit::controllers {

void ScalingBoard::post(const std::map<ObjectKey, std::optional<Condition>>& conditions, metrics::Page gauges) {
  const std::scoped_lock lock(mutex_);
  is_posted_ = true;
  gauges_ = std::move(gauges);
  for (const auto& [key, condition] : conditions) {
    const auto before = conditions_.extract(key);
    if (condition) conditions_.emplace(key, *condition);
    if (listener_ && (before ? condition != before.mapped() : condition.has_value())) listener_->on_condition(key);
  }
}

void ScalingBoard::post_stalls(std::map<ObjectKey, Stall> by_pod) {
  const std::scoped_lock lock(mutex_);
  stalls_.swap(by_pod);
  by_pod.insert(stalls_.begin(), stalls_.end());
  if (!listener_) return;
  for (const auto& [pod, stall] : by_pod) listener_->on_stall(pod);
}

void ScalingBoard::withdraw() {
  const std::scoped_lock lock(mutex_);
  is_posted_ = false;
  conditions_.clear();
  gauges_ = {};
  stalls_.clear();
}

bool ScalingBoard::is_posted() const {
  const std::scoped_lock lock(mutex_);
  return is_posted_;
}

std::optional<Condition> ScalingBoard::condition_of(const ObjectKey& endpoint, const api::Conditions& stated) const {
  const std::scoped_lock lock(mutex_);
  if (!is_posted_ && stated.has(api::autoscaling_condition)) return stated.get(api::autoscaling_condition).condition();
  const auto found = conditions_.find(endpoint);
  return found == conditions_.end() ? std::nullopt : std::optional(found->second);
}

std::string ScalingBoard::gauges() const {
  const std::scoped_lock lock(mutex_);
  return gauges_.text();
}

std::optional<Stall> ScalingBoard::stall_of(const ObjectKey& pod) const {
  const std::scoped_lock lock(mutex_);
  const auto found = stalls_.find(pod);
  return found == stalls_.end() ? std::nullopt : std::optional(found->second);
}

void ScalingBoard::listen(std::optional<Listener> listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
}

}  // namespace davit::controllers
