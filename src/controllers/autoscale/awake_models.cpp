#include "controllers/autoscale/awake_models.hpp"

namespace davit::controllers::autoscale {
namespace {

// More than one, so that a wake in the middle of a round is seen by a whole round.
constexpr int seconds_until_asleep = 3;

}  // namespace

void AwakeModels::wake(const ObjectKey& model) {
  const std::scoped_lock lock(mutex_);
  idle_seconds_[model] = 0;
}

void AwakeModels::note_change(const ObjectKey& endpoint, const ObjectKey& model) {
  const std::scoped_lock lock(mutex_);
  changed_.insert(endpoint);
  idle_seconds_[model] = 0;
}

AwakeModels::Snapshot AwakeModels::take() {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot{.endpoints = std::exchange(changed_, {})};
  for (const auto& [model, seconds] : idle_seconds_) snapshot.models.insert(snapshot.models.end(), model);
  return snapshot;
}

bool AwakeModels::note_second(const ObjectKey& model, bool is_idle) {
  const std::scoped_lock lock(mutex_);
  int& seconds = idle_seconds_[model];
  seconds = is_idle ? seconds + 1 : 0;
  return seconds >= seconds_until_asleep && idle_seconds_.erase(model) > 0;
}

}  // namespace davit::controllers::autoscale
