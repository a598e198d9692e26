// The part of `davit simulate` that shows what splitting prefill from decoding would gain on a trace.
#pragma once

#include "cli/commands/simulate/scaling_trial.hpp"

namespace davit::cli {

struct SplitTrial {
  // Zero if no split is to be tried.
  int prefill_replicas = 0;
  // Negative weighs each request.
  std::int64_t threshold = -1;
  Duration token_gap_target = 50ms;

  void add_options(Command& command, sim::Profile& engine);
  // A list with an entry for each way to use the fleet. `scaling` gives the first-token target and the start time.
  [[nodiscard]] Result<Json> run(const sim::Trace& trace, std::span<const sim::Profile> fleet,
                                 sim::Gateways::Options options, const ScalingTrial& scaling) const;
  static std::string to_table(const Json& fleets);
};

}  // namespace davit::cli
