// Writes the replica counts that a round has decided on, and records each change.
#pragma once

#include "controllers/autoscale/workload.hpp"

namespace davit::controllers::autoscale {

struct ScaleChange {
  int from = 0;
  int to = 0;
  std::string reason;
  std::string explanation;
};

// What is kept about a workload from round to round.
struct ScaleHistory {
  // The last count that was decided on, and why.
  std::optional<int> replicas;
  std::string decision;
  // The write that is on its way, and what it is for.
  std::shared_future<Result<>> write;
  ScaleChange pending;
  // Why a count could not be written; empty if nothing has failed.
  std::string write_error;
  TimePoint retry_at;
  // By direction and reason.
  std::map<std::pair<std::string, std::string>, double> changes;
};
// By the workload's id.
using ScaleHistories = std::map<std::string, ScaleHistory>;

class Actuator {
 public:
  explicit Actuator(ApiCalls& calls) : calls_(calls) {}

  // Starts the writes. Those that shrink go first, so that room is made before it is asked for.
  void apply(std::vector<Workload>& workloads, TimePoint now);
  // One for each workload of the last call.
  [[nodiscard]] const ScaleHistories& histories() const { return histories_; }

 private:
  void apply_one(const Workload& workload, ScaleHistory& history, TimePoint now);
  void finish_write(const Workload& workload, ScaleHistory& history, TimePoint now);
  void record(const Workload& workload, const ScaleChange& change, const std::string& event, ScaleHistory& history);

  ApiCalls& calls_;
  ScaleHistories histories_;
};

}  // namespace davit::controllers::autoscale
