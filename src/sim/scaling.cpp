#include "sim/scaling.hpp"

#include "scaling/gpu_sharing.hpp"

namespace davit::sim {
namespace {

class PoolScaler {
 public:
  PoolScaler(scaling::Policy policy, Duration start_time) : policy_(policy), start_time_(start_time) {}

  scaling::Decision decide(const scaling::Demand& demand, std::span<const scaling::Variant> variants, TimePoint now) {
    int ready = 0;
    for (const scaling::Variant& variant : variants) ready += variant.ready;
    if (ready > std::exchange(ready_before_, ready).value_or(ready)) scaler_.note_start(start_time_, now);
    scaler_.observe(demand, variants, true, now);
    return scaler_.decide(variants, policy_, now);
  }

 private:
  scaling::Policy policy_;
  Duration start_time_;
  scaling::Scaler scaler_;
  std::optional<int> ready_before_;
};

}  // namespace

Autoscaler make_autoscaler(Gateways& gateways, scaling::Policy policy, Duration start_time) {
  return [&gateways, scaler = PoolScaler(policy, start_time)](std::span<const scaling::Variant> variants,
                                                              TimePoint now) mutable {
    return scaler.decide(gateways.take_demand(), variants, now).counts;
  };
}

std::vector<VariantSpec> roles_of(const Profile& engine, int prefill_replicas, int replicas, Duration start_time) {
  return {{"prefill", engine, 1, 1, replicas, prefill_replicas, start_time, true},
          {"decode", engine, 1, 1, replicas, replicas - prefill_replicas, start_time}};
}

Autoscaler make_autoscaler(SplitGateways& gateways, scaling::Policy policy, Duration start_time) {
  std::array scalers{PoolScaler(policy, start_time), PoolScaler(policy, start_time)};
  return [&gateways, scalers, split = gateways.policy(), sharing = scaling::GpuSharing()](
             std::span<const scaling::Variant> roles, TimePoint now) mutable {
    std::array demands{gateways.prefill().take_demand(), gateways.decode().take_demand()};
    demands[0].take_transfer_time(demands[1]);
    scaling::Counts counts;
    std::vector<scaling::GpuUser> users;
    for (size_t i = 0; i < scalers.size(); ++i) {
      scaling::Variant role = roles[i];
      if (i == 1) role.token_gap_target = split.token_gap_target;
      const scaling::Decision decision = scalers[i].decide(demands[i], {&role, 1}, now);
      counts.push_back(decision.counts.front());
      users.push_back({.name = role.name,
                       .gpus = 1,
                       .min_replicas = role.min_replicas,
                       .placed = role.desired - role.blocked,
                       .unplaced = role.blocked,
                       .leaving = role.leaving,
                       .other_role = roles[1 - i].name,
                       .is_prefill = i == 0,
                       .is_weighed = !split.threshold && !split.is_required,
                       .load = decision.load});
    }
    for (const auto& [name, ceiling] : sharing.share(users, now)) {
      int& count = counts[name == roles[0].name ? 0 : 1];
      count = std::min(count, ceiling.replicas);
    }
    return counts;
  };
}

}  // namespace davit::sim
