// What is said of a subject after a round: a VariantAutoscaling's status, an endpoint's condition, and llm-d's gauges.
#pragma once

#include "base/metrics.hpp"
#include "controllers/autoscale/subject.hpp"

namespace davit::controllers::autoscale {

// What is kept about a subject from round to round.
struct Ledger {
  // The last count that was decided on, and why.
  std::optional<int> replicas;
  std::string decision;
  // Why that count could not be written; empty if nothing has failed.
  std::string write_fault;
  TimePoint retry_at;
  // By direction and reason.
  std::map<std::pair<std::string, std::string>, double> changes;
};
using Ledgers = std::map<std::string, Ledger>;

// The template's, or else that of llm-d's label.
std::string accelerator_of(const Subject& subject);
Json render_variant_status(const Subject& subject, const Ledger& ledger, WallTime now);
Condition endpoint_condition(const Subject& subject, const Ledger& ledger);
Condition left_to(const std::string& rival);
// The ledgers are by the uids of the subjects' objects.
metrics::Page write_gauges(const std::vector<Subject>& subjects, const Ledgers& ledgers,
                           const metrics::LatencyHistogram& rounds);

}  // namespace davit::controllers::autoscale
