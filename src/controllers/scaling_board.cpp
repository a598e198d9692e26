#include "controllers/scaling_board.hpp"

namespace davit::controllers {

void ScalingBoard::post(std::map<Key, Condition> conditions, metrics::Page gauges) {
  const std::scoped_lock lock(mutex_);
  gauges_ = std::move(gauges);
  conditions_.swap(conditions);
  if (!listener_) return;
  for (const auto& [key, condition] : conditions_) {
    const auto before = conditions.extract(key);
    if (!before || before.mapped() != condition) listener_(key);
  }
  for (const auto& [key, gone] : conditions) listener_(key);
}

std::optional<Condition> ScalingBoard::condition_of(const Key& endpoint) const {
  const std::scoped_lock lock(mutex_);
  const auto found = conditions_.find(endpoint);
  return found == conditions_.end() ? std::nullopt : std::optional(found->second);
}

std::string ScalingBoard::gauges() const {
  const std::scoped_lock lock(mutex_);
  return gauges_.text();
}

void ScalingBoard::listen(std::function<void(const Key&)> listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
}

}  // namespace davit::controllers
