// Sizes the workloads of one model, or of one of its roles, on Davit's own signal.
#pragma once

#include "controllers/autoscale/learned_store.hpp"
#include "controllers/autoscale/round_inputs.hpp"

namespace davit::controllers::autoscale {

class DemandSizer {
 public:
  DemandSizer(ApiCalls& calls, const PoolKey& pool) : store_(calls, pool) {}

  // Reads what was learned before. Nothing can be sized until this is true.
  bool load(TimePoint now);
  // Every workload has a target. The oldest comes first, and its settings hold for all.
  void size(std::span<Workload* const> workloads, const RoundInputs& round);
  // Whether nothing that was learned would be lost with this object.
  [[nodiscard]] bool is_saved() const { return scaler_ && store_.holds(scaler_->learned()); }

 private:
  void note_own_callers(const Workload& workload, const scaling::Demand& demand, const scaling::Demand& other_role,
                        TimePoint now, scaling::Variant& variant);
  void note_activity(const scaling::Demand& demand, const scaling::Demand& other_role, bool are_engines_busy,
                     TimePoint now);

  LearnedStore store_;
  // Empty until what was learned before has been loaded.
  std::optional<scaling::Scaler> scaler_;
  // For how many seconds in a row the engines have had far more requests than the gateways sent.
  int bypassed_seconds_ = 0;
  bool has_been_used_ = false;
  // When its own replicas last had work, or else when it was first sized.
  std::optional<TimePoint> busy_at_;
  // For each endpoint that was woken by its own name: when it was last in use.
  std::map<std::string, TimePoint> last_called_;
};

}  // namespace davit::controllers::autoscale
