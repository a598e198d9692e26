// Reads one metric from CloudWatch.
#pragma once

#include "base/clock.hpp"
#include "base/json.hpp"

namespace davit::aws {

struct MetricQuery {
  std::string ns;
  std::string name;
  StringMap dimensions;
  std::string statistic;
  Duration period{};
  // How far back to look, from the end of the last whole period.
  Duration window{};
};

// The newest value; empty if there is none.
Result<std::optional<double>> read_metric(const MetricQuery& query, WallTime now, const std::stop_token& stop);

}  // namespace davit::aws
