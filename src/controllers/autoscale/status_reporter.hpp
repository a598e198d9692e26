// Publishes what a round has decided: it writes variants' statuses, and posts endpoints' conditions and the gauges.
#pragma once

#include "base/mark_sweep_map.hpp"
#include "controllers/autoscale/actuator.hpp"
#include "controllers/autoscale/workload_lister.hpp"
#include "controllers/autoscaler_reports.hpp"

namespace davit::controllers::autoscale {

class StatusReporter {
 public:
  StatusReporter(ApiCalls& calls, const WorkloadLister& lister, AutoscalerReports& autoscaler_reports)
      : calls_(calls), lister_(lister), autoscaler_reports_(autoscaler_reports) {}

  // The conditions of the endpoints that have `fallen_asleep` then stand until they wake or change.
  void report(const WorkloadLister::Snapshot& snapshot, const ScaleHistories& histories,
              const std::set<ObjectKey>& fallen_asleep, metrics::TextEncoder gauges);

 private:
  [[nodiscard]] std::map<ObjectKey, std::optional<Condition>> endpoint_conditions(
      const WorkloadLister::Snapshot& snapshot, const ScaleHistories& histories) const;
  void update_variant(const Workload& workload, const ScaleHistory& history, std::future<Result<>>& write);

  ApiCalls& calls_;
  const WorkloadLister& lister_;
  AutoscalerReports& autoscaler_reports_;
  // The endpoints whose conditions the next round must give again, or else withdraw.
  std::set<ObjectKey> posted_;
  // By the uid of a variant, the write that is on its way.
  MarkSweepMap<std::string, std::future<Result<>>> writes_;
};

}  // namespace davit::controllers::autoscale
