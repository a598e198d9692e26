#include "controllers/autoscale/trigger_sizer.hpp"

#include <algorithm>
#include <cmath>

#include "controllers/autoscale/roles.hpp"

namespace davit::controllers::autoscale {
namespace {

// The endpoint whose SageMaker metric the trigger asks for, if Davit serves it in the same namespace; else null.
ScaledEndpointPtr own_endpoint(const api::Trigger& trigger, const std::string& ns, const FindByEndpointName& find) {
  const auto name = trigger.dimensions.find("EndpointName");
  const bool is_known = trigger.ns == "AWS/SageMaker" && scaling::InvocationLog::knows(trigger.metric);
  return is_known && name != trigger.dimensions.end() ? find({ns, name->second}) : nullptr;
}

// A request that is split is still one invocation, and counts where it is decoded.
scaling::EndpointDemand demand_on(const ObjectKey& endpoint, const RoundInputs& round) {
  for (const scaling::Demand& pool : round.reports.pools) {
    const auto own = std::ranges::find(pool.endpoints, endpoint.name, &scaling::EndpointDemand::name);
    if (pool.ns == endpoint.ns && !pool.is_prefill && own != pool.endpoints.end()) return *own;
  }
  return {};
}

int wake_size_of(const Workload& workload, const scaling::Demand& pool) {
  const double held = held_for(workload.endpoint->metadata.key.name, pool);
  const double limit = workload.endpoint->max_concurrent_requests;
  return scaling::replicas_for_held(held, limit > 0 ? limit : scaling::default_max_running,
                                    workload.scaling.max_replicas);
}

}  // namespace

double held_for(const std::string& endpoint, const scaling::Demand& pool) {
  const auto own = std::ranges::find(pool.endpoints, endpoint, &scaling::EndpointDemand::name);
  if (own == pool.endpoints.end()) return 0;
  double unplaced = pool.replicas.empty() ? pool.waiting : 0;
  for (const scaling::EndpointDemand& each : pool.endpoints) unplaced = std::max(0.0, unplaced - each.held);
  return own->held + std::ceil(unplaced / static_cast<double>(pool.endpoints.size()));
}

void drop_unusable_triggers(Workload& workload, const api::Grants& grants, const FindByEndpointName& find) {
  const std::string& ns = workload.owner->key.ns;
  std::erase_if(workload.scaling.triggers, [&](const api::Trigger& trigger) {
    std::string problem = trigger.problem;
    if (problem.empty() && !own_endpoint(trigger, ns, find)) {
      if (const Result<> granted = check_grant(trigger, ns, grants); !granted) problem = granted.error().text();
    }
    if (!problem.empty()) {
      workload.warnings.push_back(fmt::format("the trigger {} is not used: {}", trigger.name, problem));
    }
    return !problem.empty();
  });
}

Result<double> TriggerSizer::read_counts(TriggerState& state, const ObjectKey& endpoint, const Workload& workload,
                                         const RoundInputs& round) {
  const api::Trigger& trigger = state.trigger;
  if (round.is_tick) {
    state.log.add(demand_on(endpoint, round), static_cast<int>(workload.target->pod_summary().serving.size()),
                  round.now);
  }
  if (round.reports.gateways == 0 || round.reports.silent > 0) {
    return fail(Code::unavailable, "no gateway, or not every one, is heard");
  }
  if (round.now >= state.due) {
    state.due = round.now + (trigger.is_cached ? workload.scaling.polling
                                               : std::min(workload.scaling.polling, scaling::sync_period));
    state.value = state.log.read(trigger.metric, trigger.statistic, trigger.period, round.now);
    ++state.serial;
  }
  return state.value.value_or(trigger.when_empty);
}

void TriggerSizer::size(Workload& workload, const RoundInputs& round, const FindByEndpointName& find) {
  const api::AutoScaling& scaling = workload.scaling;
  std::vector<scaling::TriggerReading> readings;
  Strings names;
  bool are_fresh = false;
  triggers_.resize(scaling.triggers.size());
  for (size_t i = 0; i < triggers_.size(); ++i) {
    const api::Trigger& trigger = scaling.triggers[i];
    TriggerState& state = triggers_[i];
    if (state.trigger.dimensions != trigger.dimensions) state = {};
    if (std::exchange(state.trigger, trigger) != trigger) state.due = {};
    bool is_partial = false;
    const std::uint64_t serial = state.serial;
    std::optional<Result<double>> outcome;
    if (const auto endpoint = own_endpoint(trigger, workload.owner->key.ns, find)) {
      outcome = read_counts(state, endpoint->metadata.key, workload, round);
      is_partial = round.now - state.counting_since < std::min(trigger.period, scaling::InvocationLog::longest_period);
    } else {
      const Poller<double>::Latest latest = round.metric_client.read(trigger, scaling.polling);
      outcome = latest.outcome;
      state.serial = latest.serial;
    }
    are_fresh = are_fresh || state.serial != serial;
    readings.push_back({trigger.name, outcome && *outcome ? std::optional(**outcome) : std::nullopt, trigger.target,
                        trigger.is_average, trigger.activation, is_partial});
    if (outcome && !*outcome && workload.metrics_error.empty()) {
      workload.metrics_error = fmt::format("the trigger {}: {}", trigger.name, outcome->error().text());
    }
    names.push_back(trigger.name);
  }
  workload.metric_source = fmt::format("the trigger{} {}", names.size() == 1 ? "" : "s", join(names, ", "));

  const PodSummary& pods = workload.target->pod_summary();
  scaling::TriggerRule::State state{.desired = workload.target->desired(),
                                    .ready = static_cast<int>(pods.serving.size())};
  scaling::Demand demand;
  scaling::Demand other_role;
  if (workload.endpoint) {
    demand = round.demand_for(std::array{&workload}).value_or(demand);
    other_role = round.other_role_demand(std::array{&workload}).value_or(other_role);
    Workload engines = workload;
    engines.metrics_error.clear();
    const bool at_work = std::ranges::any_of(read_engines(engines, round, false),
                                             [](const auto& load) { return load.running + load.waiting > 0; });
    workload.deletion_costs = std::move(engines.deletion_costs);
    state.replicas_for_held =
        std::max(wake_size_of(workload, demand), other_role.is_active() && state.desired == 0 ? 1 : 0);
    state.is_in_use = demand.is_active() || other_role.is_active() || at_work || !engines.metrics_error.empty() ||
                      round.reports.silent > 0;
    state.is_starting = state.ready == 0 && pods.blocked < state.desired;
    workload.has_waiting_requests = demand.waiting > 0;
  }
  const WallTime created = workload.owner->creation_timestamp;
  const TimePoint earliest_sleep = round.now + (created + scaling.initial_cooldown - WallClock::now());
  const auto proposal = rule_.propose(readings, are_fresh, state,
                                      {scaling.min_replicas, scaling.max_replicas, scaling.up_delay, scaling.down_delay,
                                       scaling.cooldown, earliest_sleep},
                                      round.now);
  workload.replicas = proposal.replicas;
  workload.reason = proposal.reason;
  workload.explanation = proposal.explanation;
  workload.needed = rule_.is_idle(round.now) && std::ranges::all_of(readings, &scaling::TriggerReading::is_known)
                        ? 0
                        : proposal.replicas;
  follow_other_role(workload, demand, other_role);
}

}  // namespace davit::controllers::autoscale
