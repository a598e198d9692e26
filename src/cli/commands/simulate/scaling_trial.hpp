// The part of `davit simulate` that prices autoscaling on a trace, beside a fleet that never changes.
#pragma once

#include "cli/support/command.hpp"
#include "sim/gateways.hpp"

namespace davit::cli {

struct ScalingTrial {
  Strings variants;
  Duration start_time = 60s;
  scaling::Policy policy;

  void add_options(Command& command);
  Result<> check() const;
  // A list with an entry for each fleet.
  [[nodiscard]] Result<Json> run(const sim::Trace& trace, const sim::Profile& engine,
                                 sim::Gateways::Options options) const;
  [[nodiscard]] std::string to_table(const Json& fleets) const;
};

}  // namespace davit::cli
