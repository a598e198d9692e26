// Writes the replica counts that a round has decided on, and records each change.
#pragma once

#include "controllers/autoscale/workload.hpp"

namespace davit::controllers::autoscale {

// What is kept about a workload from round to round.
struct ScaleHistory {
  // The last count that was decided on, and why.
  std::optional<int> replicas;
  std::string decision;
  // Why that count could not be written; empty if nothing has failed.
  std::string write_error;
  TimePoint retry_at;
  // By direction and reason.
  std::map<std::pair<std::string, std::string>, double> changes;
};
// By the uid of the workload's owner.
using ScaleHistories = std::map<std::string, ScaleHistory>;

class Actuator {
 public:
  explicit Actuator(const kube::Client& client) : client_(client) {}

  // Puts those that shrink first, so that room is made before it is asked for.
  void apply(std::vector<Workload>& workloads, TimePoint now);
  // One for each workload of the last call.
  [[nodiscard]] const ScaleHistories& histories() const { return histories_; }

 private:
  void apply_one(const Workload& workload, ScaleHistory& history, TimePoint now) const;

  const kube::Client& client_;
  ScaleHistories histories_;
};

}  // namespace davit::controllers::autoscale
