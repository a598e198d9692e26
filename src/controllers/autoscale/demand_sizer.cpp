#include "controllers/autoscale/demand_sizer.hpp"

#include <algorithm>

#include "controllers/autoscale/roles.hpp"

namespace davit::controllers::autoscale {
namespace {

// The two are read at different moments, so one second's difference means nothing.
constexpr int seconds_until_bypassed = 3;
// A role that its model can do without is not needed once it has had no work for this long.
constexpr Duration spare_after = 1min;

scaling::EndpointDemand part_of(const scaling::Demand& pool, const ScaledEndpoint& endpoint) {
  const auto found = std::ranges::find(pool.endpoints, endpoint.metadata.key.name, &scaling::EndpointDemand::name);
  return found == pool.endpoints.end() ? scaling::EndpointDemand() : *found;
}

bool is_in_use(const scaling::EndpointDemand& endpoint) {
  return endpoint.held + endpoint.in_flight + endpoint.invocations.count > 0;
}

void take_decision(const scaling::Decision& decision, size_t index, Workload& workload) {
  workload.replicas = decision.counts[index];
  workload.reason = decision.reason;
  workload.explanation = decision.explanation;
  workload.needed = decision.needed[index];
  workload.load = decision.load;
}

scaling::Variant variant_of(Workload& workload, const scaling::Demand& demand, const RoundInputs& round,
                            bool is_behind_gateway) {
  const PodSummary& pods = workload.target->pod_summary();
  scaling::Variant variant{workload.owner->key.name, workload.cost, workload.scaling.min_replicas,
                           workload.scaling.max_replicas, workload.target->desired()};
  variant.ready = std::min(static_cast<int>(pods.serving.size()), variant.desired);
  variant.blocked = std::min(pods.blocked, variant.desired - variant.ready);
  variant.max_concurrent = workload.endpoint ? workload.endpoint->max_concurrent_requests : 0;
  if (workload.role == api::Role::decode) variant.token_gap_target = workload.settings.token_gap_target;
  variant.engines = read_engines(workload, round, !is_behind_gateway);
  for (const api::PodPtr& pod : pods.serving) variant.pods.push_back(pod->metadata.key.name);
  for (const scaling::ReplicaDemand& replica : demand.replicas) {
    // Its share of the pool's cache hits counts as that share of the pool's requests.
    workload.deletion_costs[replica.name] =
        std::max(workload.deletion_costs[replica.name], replica.in_flight) + replica.reuse_share * (demand.running + 1);
  }
  return variant;
}

}  // namespace

// An endpoint's own callers cannot be served by its siblings, so it stays until its own cooldown has passed. Nor can
// its decoders use a sibling's prefill replicas, which have another revision.
void DemandSizer::note_own_callers(const Workload& workload, const scaling::Demand& demand,
                                   const scaling::Demand& other_role, TimePoint now, scaling::Variant& variant) {
  if (!workload.endpoint) return;
  const scaling::EndpointDemand own = part_of(demand, *workload.endpoint);
  const scaling::EndpointDemand other = part_of(other_role, *workload.endpoint);
  const bool is_called = own.held > 0 || (workload.is_prefill() ? is_in_use(other) : other.held > 0);
  const auto called = is_called ? last_called_.try_emplace(variant.name).first : last_called_.find(variant.name);
  if (called == last_called_.end()) return;
  if (is_called || is_in_use(own) || variant.ready + variant.blocked == 0) called->second = now;
  variant.held = own.held;
  variant.has_own_callers = now - called->second <= workload.scaling.cooldown;
  if (!variant.has_own_callers) last_called_.erase(called);
}

// The two roles sleep and wake together, so one prefill replica stays while no prompt is worth splitting.
void DemandSizer::note_activity(const scaling::Demand& demand, const scaling::Demand& other_role, bool are_engines_busy,
                                TimePoint now) {
  if (has_requests(demand) || are_engines_busy || !busy_at_) busy_at_ = now;
  if (!demand.is_active() && !other_role.is_active() && !are_engines_busy) return;
  scaler_->note_activity(now);
  has_been_used_ = true;
}

bool DemandSizer::load(TimePoint now) {
  if (scaler_) return true;
  if (std::optional<scaling::LearnedParameters> learned = store_.load(now)) scaler_.emplace(std::move(*learned));
  return scaler_.has_value();
}

void DemandSizer::size(std::span<Workload* const> workloads, const RoundInputs& round) {
  const Workload& first = *workloads.front();
  const std::optional<scaling::Demand> reported = round.demand_for(workloads);
  const std::optional<scaling::Demand> other_reported = round.other_role_demand(workloads);
  scaling::Demand demand = reported.value_or(scaling::Demand());
  const scaling::Demand other_role = other_reported.value_or(scaling::Demand());
  if (first.is_prefill()) demand.take_transfer_time(other_role);
  const bool is_behind_gateway = reported || other_reported || (round.reports.gateways > 0 && first.endpoint);

  std::vector<scaling::Variant> variants;
  scaling::EngineLoad engines;
  std::string metrics_error = round.reports_error();
  for (Workload* workload : workloads) {
    variants.push_back(variant_of(*workload, demand, round, is_behind_gateway));
    note_own_callers(*workload, demand, other_role, round.now, variants.back());
    for (const auto& load : variants.back().engines) {
      engines = {engines.running + load.running, engines.waiting + load.waiting};
    }
    for (const Duration took : workload->target->pod_summary().starts) scaler_->note_start(took, round.now);
    if (metrics_error.empty()) metrics_error = workload->metrics_error;
  }
  const double engine_requests = engines.running + engines.waiting;
  note_activity(demand, other_role, engine_requests > 0, round.now);
  scaler_->note_queue(demand);
  if (round.is_tick) {
    bypassed_seconds_ = engine_requests > 2 * (demand.running + demand.requests) + 1 ? bypassed_seconds_ + 1 : 0;
  }
  const bool by_engines = !is_behind_gateway || bypassed_seconds_ >= seconds_until_bypassed;
  if (round.is_tick && by_engines) scaler_->observe_engines(variants, metrics_error.empty(), round.now);
  if (round.is_tick && !by_engines) scaler_->observe(demand, variants, metrics_error.empty(), round.now);

  // Only a gateway could hold the request that wakes it.
  const WallTime created = first.owner->creation_timestamp;
  const bool may_sleep =
      is_behind_gateway && (has_been_used_ || WallClock::now() >= created + first.scaling.initial_cooldown);
  const scaling::Decision decision =
      scaler_->decide(variants,
                      {first.settings.first_token_target, first.scaling.up_delay, first.scaling.down_delay,
                       may_sleep ? std::optional(first.scaling.cooldown) : std::nullopt},
                      round.now);
  const bool is_spare = metrics_error.empty() && round.now - *busy_at_ >= spare_after;
  for (size_t i = 0; i < workloads.size(); ++i) {
    Workload& workload = *workloads[i];
    take_decision(decision, i, workload);
    workload.has_threshold = demand.has_threshold;
    workload.has_waiting_requests = demand.waiting + engines.waiting > 0;
    follow_other_role(workload, demand, other_role);
    if (is_spare && !is_essential(workload)) workload.needed = 0;
    workload.metrics_error = metrics_error;
    workload.metric_source =
        is_behind_gateway ? "the demand that Davit's gateways report, and the engines' metrics"
                          : "the engines' metrics alone; no gateway of Davit's could wake it, so it does not sleep";
  }
  if (round.is_tick) store_.save(scaler_->learned(), *first.owner, round.now);
}

}  // namespace davit::controllers::autoscale
