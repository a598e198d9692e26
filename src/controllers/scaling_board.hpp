// What the autoscaler has to tell the rest of its process: who sets each endpoint's replica count, and its gauges.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "base/metrics.hpp"
#include "base/object.hpp"

namespace davit::controllers {

// Safe to share between threads.
class ScalingBoard {
 public:
  // For each endpoint whose count is not its spec's to set.
  void post(std::map<Key, Condition> conditions, metrics::Page gauges);
  // For an autoscaler that stops.
  void withdraw();
  // While no autoscaler has posted, what the endpoint's status says still stands.
  [[nodiscard]] std::optional<Condition> condition_of(const Json& endpoint) const;
  [[nodiscard]] bool is_posted() const;
  [[nodiscard]] std::string gauges() const;
  // `listener` is told each endpoint whose condition changes, until another takes its place.
  void listen(std::function<void(const Key&)> listener);

 private:
  mutable std::mutex mutex_;
  bool is_posted_ = false;
  std::map<Key, Condition> conditions_;
  metrics::Page gauges_;
  std::function<void(const Key&)> listener_;
};

}  // namespace davit::controllers
