#include "controllers/autoscale/actuator.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace davit::controllers::autoscale {

void Actuator::apply(std::vector<Workload>& workloads, TimePoint now) {
  std::ranges::stable_partition(workloads, [](const Workload& workload) {
    return workload.replicas && workload.replicas < workload.target->desired();
  });
  ScaleHistories earlier = std::exchange(histories_, {});
  for (const Workload& workload : workloads) histories_.insert(earlier.extract(workload.id()));
  for (const Workload& workload : workloads) apply_one(workload, histories_[workload.id()], now);
}

void Actuator::apply_one(const Workload& workload, ScaleHistory& history, TimePoint now) {
  if (has_ended(history.write)) finish_write(workload, history, now);
  if (!workload.replicas || workload.target->is_resizing()) return;
  const ScaleChange change{workload.target->desired(), *workload.replicas, workload.reason, workload.explanation};
  const bool is_new_decision = std::exchange(history.replicas, change.to) != change.to;
  if (change.to == change.from) return history.write_error.clear();

  if (!workload.foreign_scaler.empty()) {
    if (is_new_decision && workload.variant) record(workload, change, "Recommended", history);
  } else if (now >= history.retry_at) {
    history.write = workload.target->resize(change.to, workload.deletion_costs);
    history.pending = change;
  }
}

void Actuator::finish_write(const Workload& workload, ScaleHistory& history, TimePoint now) {
  const Result<> resized = std::exchange(history.write, {}).get();
  history.write_error = resized ? "" : resized.error().text();
  if (resized) {
    record(workload, history.pending, history.pending.reason, history);
  } else {
    history.retry_at = now + ScaleTarget::retry_interval;
  }
}

void Actuator::record(const Workload& workload, const ScaleChange& change, const std::string& event,
                      ScaleHistory& history) {
  const bool shares_owner = !workload.variant && workload.role != api::Role::both;
  history.decision = fmt::format("from {} to {}: {}", change.from, change.to, change.explanation);
  if (shares_owner) history.decision = fmt::format("{} {}", api::name_of_role(workload.role), history.decision);
  ++history.changes[{change.to > change.from ? "up" : "down", change.reason}];
  log::info("{}: {} {}", workload.owner->key.text(), change.reason, history.decision);
  calls_.record_event(workload.owner, kube::Severity::normal, event, history.decision);
}

}  // namespace davit::controllers::autoscale
