#include "controllers/autoscale/actuator.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "kube/events.hpp"

namespace davit::controllers::autoscale {
namespace {

constexpr Duration retry_interval = 2s;

}  // namespace

void Actuator::apply(std::vector<Workload>& workloads, TimePoint now) {
  std::ranges::stable_partition(workloads, [](const Workload& workload) {
    return workload.replicas && workload.replicas < workload.target->desired();
  });
  ScaleHistories earlier = std::exchange(histories_, {});
  for (const Workload& workload : workloads) histories_.insert(earlier.extract(workload.owner->uid));
  for (const Workload& workload : workloads) apply_one(workload, histories_[workload.owner->uid], now);
}

void Actuator::apply_one(const Workload& workload, ScaleHistory& history, TimePoint now) const {
  if (!workload.replicas) return;
  const int before = workload.target->desired();
  const int after = *workload.replicas;
  const bool is_new_decision = std::exchange(history.replicas, after) != after;
  if (after == before) return history.write_error.clear();

  const bool is_own = workload.foreign_scaler.empty();
  if (is_own) {
    if (now < history.retry_at) return;
    const Result<> resized = workload.target->resize(after, workload.deletion_costs);
    history.write_error = resized ? "" : resized.error().text();
    if (!resized) {
      history.retry_at = now + retry_interval;
      return;
    }
  } else if (!is_new_decision || !workload.variant) {
    return;
  }
  history.decision = fmt::format("from {} to {}: {}", before, after, workload.explanation);
  ++history.changes[{after > before ? "up" : "down", workload.reason}];
  log::info("{}: {} {}", workload.owner->key.text(), workload.reason, history.decision);
  kube::record_event(client_, *workload.owner, kube::Severity::normal, is_own ? workload.reason : "Recommended",
                     history.decision);
}

}  // namespace davit::controllers::autoscale
