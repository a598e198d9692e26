// One endpoint's recent requests, from which the metrics of CloudWatch's AWS/SageMaker namespace are answered.
#pragma once

#include <deque>

#include "scaling/demand.hpp"

namespace davit::scaling {

class InvocationLog {
 public:
  static constexpr Duration longest_period = 1h;
  static bool knows(std::string_view metric);

  // One second's worth.
  void add(const EndpointDemand& demand, int replicas, TimePoint now);
  // A statistic over the period that ends now; empty if there is no sample in it.
  [[nodiscard]] std::optional<double> read(std::string_view metric, std::string_view statistic, Duration period,
                                           TimePoint now) const;

 private:
  struct Second {
    TimePoint at;
    Invocations invocations;
    double concurrent = 0;
    double replicas = 1;
  };
  // Samples of one metric. A second's requests are not kept apart, so each counts as their mean.
  struct Samples {
    double count = 0;
    double sum = 0;
  };

  static std::optional<Samples> samples_in(const Second& second, std::string_view metric);

  // Only those with any traffic.
  std::deque<Second> seconds_;
};

}  // namespace davit::scaling
