#include "controllers/autoscale/by_triggers.hpp"

#include <algorithm>

namespace davit::controllers::autoscale {
namespace {

// The endpoint whose SageMaker metric the trigger asks for, if Davit serves it in the same namespace; else null.
kube::Object own_endpoint(const api::Trigger& trigger, const std::string& ns, const FindByEndpointName& find) {
  const auto name = trigger.dimensions.find("EndpointName");
  const bool is_known = trigger.ns == "AWS/SageMaker" && scaling::InvocationLog::knows(trigger.metric);
  return is_known && name != trigger.dimensions.end() ? find({ns, name->second}) : nullptr;
}

scaling::EndpointDemand demand_on(const ObjectKey& endpoint, const Round& round) {
  for (const scaling::Demand& pool : round.heard.pools) {
    const auto own = std::ranges::find(pool.endpoints, endpoint.name, &scaling::EndpointDemand::name);
    if (pool.ns == endpoint.ns && own != pool.endpoints.end()) return *own;
  }
  return {};
}

}  // namespace

void drop_unusable_triggers(Subject& subject, const api::Grants& grants, const FindByEndpointName& find) {
  const std::string& ns = namespace_of(*subject.object);
  std::erase_if(subject.scaling.triggers, [&](const api::Trigger& trigger) {
    std::string fault = trigger.fault;
    if (fault.empty() && !own_endpoint(trigger, ns, find)) {
      if (const Result<> granted = check_grant(trigger, ns, grants); !granted) fault = granted.error().text();
    }
    if (!fault.empty()) subject.faults.push_back(fmt::format("the trigger {} is not used: {}", trigger.name, fault));
    return !fault.empty();
  });
}

Result<double> ByTriggers::read_counts(Meter& meter, const ObjectKey& endpoint, const Subject& subject,
                                       const Round& round) {
  const api::Trigger& trigger = meter.trigger;
  if (round.is_tick) {
    meter.log.add(demand_on(endpoint, round), static_cast<int>(subject.target->census().serving.size()), round.now);
  }
  if (round.heard.gateways == 0 || round.heard.silent > 0) {
    return fail(Code::unavailable, "no gateway, or not every one, is heard");
  }
  if (round.now >= meter.due) {
    meter.due = round.now +
                (trigger.is_cached ? subject.scaling.polling : std::min(subject.scaling.polling, scaling::sync_period));
    meter.value = meter.log.read(trigger.metric, trigger.statistic, trigger.period, round.now);
    ++meter.serial;
  }
  return meter.value.value_or(trigger.when_empty);
}

void ByTriggers::size(Subject& subject, const Round& round, const FindByEndpointName& find) {
  const api::AutoScaling& scaling = subject.scaling;
  std::vector<scaling::TriggerReading> readings;
  Strings names;
  bool are_fresh = false;
  meters_.resize(scaling.triggers.size());
  for (size_t i = 0; i < meters_.size(); ++i) {
    const api::Trigger& trigger = scaling.triggers[i];
    Meter& meter = meters_[i];
    if (meter.trigger.dimensions != trigger.dimensions) meter = {};
    if (std::exchange(meter.trigger, trigger) != trigger) meter.due = {};
    bool is_partial = false;
    const std::uint64_t serial = meter.serial;
    std::optional<Result<double>> outcome;
    if (const kube::Object endpoint = own_endpoint(trigger, namespace_of(*subject.object), find)) {
      outcome = read_counts(meter, key_of(*endpoint), subject, round);
      is_partial = round.now - meter.counting_since < std::min(trigger.period, scaling::InvocationLog::longest_period);
    } else {
      const Poller<double>::Latest latest = round.sources.read(trigger, scaling.polling);
      outcome = latest.outcome;
      meter.serial = latest.serial;
    }
    are_fresh = are_fresh || meter.serial != serial;
    readings.push_back({trigger.name, outcome && *outcome ? std::optional(**outcome) : std::nullopt, trigger.target,
                        trigger.is_average, trigger.activation, is_partial});
    if (outcome && !*outcome && subject.blind_spot.empty()) {
      subject.blind_spot = fmt::format("the trigger {}: {}", trigger.name, outcome->error().text());
    }
    names.push_back(trigger.name);
  }
  subject.signal = fmt::format("the trigger{} {}", names.size() == 1 ? "" : "s", join(names, ", "));

  const Census& census = subject.target->census();
  scaling::TriggerRule::State state{.desired = subject.target->desired(),
                                    .ready = static_cast<int>(census.serving.size())};
  if (subject.endpoint) {
    const scaling::Demand demand = round.demand_for(std::array{&subject}).value_or(scaling::Demand());
    Subject engines = subject;
    engines.blind_spot.clear();
    const bool at_work = std::ranges::any_of(read_engines(engines, round, false),
                                             [](const auto& load) { return load.running + load.waiting > 0; });
    subject.worth = std::move(engines.worth);
    state.has_held_requests =
        demand_on(key_of(*subject.endpoint), round).held > 0 || (demand.waiting > 0 && demand.replicas.empty());
    state.is_in_use = demand.is_active() || at_work || !engines.blind_spot.empty() || round.heard.silent > 0;
    state.is_starting = state.ready == 0 && census.blocked < state.desired;
    subject.has_waiting_requests = demand.waiting > 0;
  }
  const auto created = parse_time(text_at(*subject.object, "metadata.creationTimestamp")).value_or(WallTime());
  const TimePoint earliest_sleep = round.now + (created + scaling.initial_cooldown - WallClock::now());
  const auto proposal = rule_.propose(
      readings, are_fresh, state,
      {scaling.least, scaling.most, scaling.up_delay, scaling.down_delay, scaling.cooldown, earliest_sleep}, round.now);
  subject.replicas = proposal.replicas;
  subject.reason = proposal.reason;
  subject.explanation = proposal.explanation;
  subject.needed = rule_.is_idle(round.now) && std::ranges::all_of(readings, &scaling::TriggerReading::is_known)
                       ? 0
                       : proposal.replicas;
}

}  // namespace davit::controllers::autoscale
