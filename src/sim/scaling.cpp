#include "sim/scaling.hpp"

namespace davit::sim {

Autoscaler make_autoscaler(Gateways& gateways, scaling::Policy policy, Duration start_time) {
  return [&gateways, policy, start_time, scaler = scaling::Scaler(), ready_before = std::optional<int>()](
             std::span<const scaling::Variant> variants, TimePoint now) mutable {
    int ready = 0;
    for (const scaling::Variant& variant : variants) ready += variant.ready;
    if (ready > std::exchange(ready_before, ready).value_or(ready)) scaler.note_start(start_time, now);
    scaler.observe(gateways.take_demand(), variants, true, now);
    return scaler.decide(variants, policy, now).counts;
  };
}

}  // namespace davit::sim
