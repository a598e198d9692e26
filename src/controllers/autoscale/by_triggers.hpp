// Sizes one subject on the triggers of its autoScalingSpec.
#pragma once

#include "controllers/autoscale/subject.hpp"
#include "scaling/invocation_log.hpp"
#include "scaling/trigger_rule.hpp"

namespace davit::controllers::autoscale {

// The endpoint of a namespace that has an endpointName; null if there is none.
using FindByEndpointName = std::function<kube::Object(const ObjectKey&)>;

// Moves the triggers that are malformed or not granted to the subject's faults.
void drop_unusable_triggers(Subject& subject, const api::Grants& grants, const FindByEndpointName& find);

class ByTriggers {
 public:
  // The subject has a target. If it has no endpoint, its pods are no engines, and it never sleeps.
  void size(Subject& subject, const Round& round, const FindByEndpointName& find);

 private:
  // What is kept for each trigger.
  struct Meter {
    api::Trigger trigger;
    std::uint64_t serial = 0;
    // For a trigger that the gateways' counts answer.
    scaling::InvocationLog log;
    TimePoint counting_since = Clock::now();
    std::optional<double> value;
    TimePoint due;
  };

  static Result<double> read_counts(Meter& meter, const ObjectKey& endpoint, const Subject& subject,
                                    const Round& round);

  scaling::TriggerRule rule_;
  std::vector<Meter> meters_;
};

}  // namespace davit::controllers::autoscale
