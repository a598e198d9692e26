#include "scaling/invocation_log.hpp"

#include <cmath>

namespace davit::scaling {

std::optional<InvocationLog::Samples> InvocationLog::samples_in(const Second& second, std::string_view metric) {
  const Invocations& ended = second.invocations;
  if (metric == "Invocations") return Samples{ended.count, ended.count};
  if (metric == "InvocationsPerInstance" || metric == "InvocationsPerCopy") {
    return Samples{ended.count, ended.count / second.replicas};
  }
  if (metric == "Invocation4XXErrors") return Samples{ended.count, ended.client_errors};
  if (metric == "Invocation5XXErrors") return Samples{ended.count, ended.server_errors};
  if (metric == "InvocationModelErrors") return Samples{ended.count, ended.client_errors + ended.server_errors};
  if (metric == "ModelLatency") return Samples{ended.count, ended.seconds * 1e6};
  if (metric == "ConcurrentRequestsPerModel" || metric == "ConcurrentRequestsPerCopy") {
    return Samples{1, second.concurrent / second.replicas};
  }
  return std::nullopt;
}

bool InvocationLog::knows(std::string_view metric) { return samples_in({}, metric).has_value(); }

void InvocationLog::add(const EndpointDemand& demand, int replicas, TimePoint now) {
  const double concurrent = demand.in_flight + demand.held;
  if (demand.invocations.count + concurrent > 0) {
    seconds_.push_back({now, demand.invocations, concurrent, std::max(1.0, 1.0 * replicas)});
  }
  while (!seconds_.empty() && seconds_.front().at <= now - longest_period) seconds_.pop_front();
}

std::optional<double> InvocationLog::read(std::string_view metric, std::string_view statistic, Duration period,
                                          TimePoint now) const {
  Samples total;
  double least = INFINITY;
  double most = 0;
  for (auto second = seconds_.rbegin(); second != seconds_.rend() && second->at > now - period; ++second) {
    const Samples samples = samples_in(*second, metric).value_or(Samples());
    if (samples.count == 0) continue;
    total = {total.count + samples.count, total.sum + samples.sum};
    least = std::min(least, samples.sum / samples.count);
    most = std::max(most, samples.sum / samples.count);
  }
  if (total.count == 0) return std::nullopt;
  if (statistic == "Sum") return total.sum;
  if (statistic == "SampleCount") return total.count;
  if (statistic == "Minimum") return least;
  return statistic == "Maximum" ? most : total.sum / total.count;
}

}  // namespace davit::scaling
