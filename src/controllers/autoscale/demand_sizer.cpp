#include "controllers/autoscale/demand_sizer.hpp"

#include <algorithm>

namespace davit::controllers::autoscale {
namespace {

// The two are read at different moments, so one second's difference means nothing.
constexpr int seconds_until_bypassed = 3;

scaling::Variant variant_of(Workload& workload, const scaling::Demand& demand, const RoundInputs& round,
                            bool is_behind_gateway) {
  const PodSummary& pods = workload.target->pod_summary();
  scaling::Variant variant{workload.owner->key.name, workload.cost, workload.scaling.min_replicas,
                           workload.scaling.max_replicas, workload.target->desired()};
  variant.ready = std::min(static_cast<int>(pods.serving.size()), variant.desired);
  variant.blocked = std::min(pods.blocked, variant.desired - variant.ready);
  variant.max_concurrent = workload.endpoint ? workload.endpoint->max_concurrent_requests : 0;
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

// An endpoint's own callers cannot be served by its siblings, so it stays until its own cooldown has passed.
void DemandSizer::note_own_callers(const Workload& workload, const scaling::Demand& demand, TimePoint now,
                                   scaling::Variant& variant) {
  if (!workload.endpoint) return;
  const auto found =
      std::ranges::find(demand.endpoints, workload.endpoint->metadata.key.name, &scaling::EndpointDemand::name);
  const scaling::EndpointDemand own = found == demand.endpoints.end() ? scaling::EndpointDemand() : *found;
  const auto called = own.held > 0 ? last_called_.try_emplace(variant.name).first : last_called_.find(variant.name);
  if (called == last_called_.end()) return;
  if (own.held + own.in_flight + own.invocations.count > 0 || variant.ready + variant.blocked == 0) {
    called->second = now;
  }
  variant.held = own.held;
  variant.has_own_callers = now - called->second <= workload.scaling.cooldown;
  if (!variant.has_own_callers) last_called_.erase(called);
}

bool DemandSizer::load(TimePoint now) {
  if (scaler_) return true;
  if (std::optional<scaling::LearnedParameters> learned = store_.load(now)) scaler_.emplace(std::move(*learned));
  return scaler_.has_value();
}

void DemandSizer::size(std::span<Workload* const> workloads, const RoundInputs& round) {
  const Workload& first = *workloads.front();
  const std::optional<scaling::Demand> reported = round.demand_for(workloads);
  const scaling::Demand demand = reported.value_or(scaling::Demand());
  const bool is_behind_gateway = reported || (round.reports.gateways > 0 && first.endpoint);

  std::vector<scaling::Variant> variants;
  scaling::EngineLoad engines;
  std::string metrics_error = round.reports_error();
  for (Workload* workload : workloads) {
    variants.push_back(variant_of(*workload, demand, round, is_behind_gateway));
    note_own_callers(*workload, demand, round.now, variants.back());
    for (const auto& load : variants.back().engines) {
      engines = {engines.running + load.running, engines.waiting + load.waiting};
    }
    for (const Duration took : workload->target->pod_summary().starts) scaler_->note_start(took, round.now);
    if (metrics_error.empty()) metrics_error = workload->metrics_error;
  }
  const double engine_requests = engines.running + engines.waiting;
  if (demand.is_active() || engine_requests > 0) {
    scaler_->note_activity(round.now);
    has_been_used_ = true;
  }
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
  for (size_t i = 0; i < workloads.size(); ++i) {
    Workload& workload = *workloads[i];
    workload.replicas = decision.counts[i];
    workload.reason = decision.reason;
    workload.explanation = decision.explanation;
    workload.needed = decision.needed[i];
    workload.has_waiting_requests = demand.waiting + engines.waiting > 0;
    workload.metrics_error = metrics_error;
    workload.metric_source =
        is_behind_gateway ? "the demand that Davit's gateways report, and the engines' metrics"
                          : "the engines' metrics alone; no gateway of Davit's could wake it, so it does not sleep";
  }
  if (round.is_tick) store_.save(scaler_->learned(), *first.owner, round.now);
}

}  // namespace davit::controllers::autoscale
