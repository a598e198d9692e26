// Sizes the subjects of one model on Davit's own signal.
#pragma once

#include "controllers/autoscale/memory.hpp"
#include "controllers/autoscale/subject.hpp"

namespace davit::controllers::autoscale {

class ByDemand {
 public:
  ByDemand(const kube::Client& client, const ObjectKey& model) : memory_(client, model) {}

  // Every subject has a target. The oldest comes first, and its settings hold for all.
  void size(std::span<Subject* const> subjects, const Round& round);
  // Whether nothing that was learned would be lost with this object.
  [[nodiscard]] bool is_saved() const { return scaler_ && memory_.holds(scaler_->learned()); }

 private:
  bool is_called_for(const Subject& subject, const scaling::Variant& variant, const scaling::Demand& demand,
                     TimePoint now);

  Memory memory_;
  // Empty until what was learned before has been loaded.
  std::optional<scaling::Scaler> scaler_;
  // For how many seconds in a row the engines have had far more requests than the gateways sent.
  int bypassed_seconds_ = 0;
  bool has_been_used_ = false;
  // For each endpoint that was woken by its own name: when it was last in use.
  std::map<std::string, TimePoint> called_at_;
};

}  // namespace davit::controllers::autoscale
