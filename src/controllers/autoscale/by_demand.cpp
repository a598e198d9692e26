#include "controllers/autoscale/by_demand.hpp"

#include <algorithm>

namespace davit::controllers::autoscale {
namespace {

// The two are read at different moments, so one second's difference means nothing.
constexpr int seconds_until_bypassed = 3;

scaling::Variant variant_of(Subject& subject, const scaling::Demand& demand, const Round& round,
                            bool is_behind_gateway) {
  const Census& census = subject.target->census();
  scaling::Variant variant{name_of(*subject.object), subject.price, subject.scaling.least, subject.scaling.most,
                           subject.target->desired()};
  variant.ready = std::min(static_cast<int>(census.serving.size()), variant.desired);
  variant.blocked = std::min(census.blocked, variant.desired - variant.ready);
  variant.engines = read_engines(subject, round, !is_behind_gateway);
  for (const kube::Object& pod : census.serving) variant.pods.push_back(name_of(*pod));
  for (const scaling::ReplicaDemand& replica : demand.replicas) {
    // Its share of the pool's cache hits counts as that share of the pool's requests.
    subject.worth[replica.name] =
        std::max(subject.worth[replica.name], replica.in_flight) + replica.reuse_share * (demand.running + 1);
  }
  return variant;
}

}  // namespace

// An endpoint's own callers cannot be served by its siblings, so it stays until its own cooldown has passed.
bool ByDemand::is_called_for(const Subject& subject, const scaling::Variant& variant, const scaling::Demand& demand,
                             TimePoint now) {
  if (!subject.endpoint) return false;
  const auto found = std::ranges::find(demand.endpoints, subject.reference.key.name, &scaling::EndpointDemand::name);
  const scaling::EndpointDemand own = found == demand.endpoints.end() ? scaling::EndpointDemand() : *found;
  const auto called = own.held > 0 ? called_at_.try_emplace(variant.name).first : called_at_.find(variant.name);
  if (called == called_at_.end()) return false;
  if (own.held + own.in_flight + own.invocations.count > 0 || variant.ready + variant.blocked == 0) {
    called->second = now;
  }
  if (now - called->second <= subject.scaling.cooldown) return true;
  called_at_.erase(called);
  return false;
}

void ByDemand::size(std::span<Subject* const> subjects, const Round& round) {
  if (!scaler_) {
    Result<scaling::Learned> learned = memory_.load();
    if (!learned) return;
    scaler_.emplace(std::move(*learned));
  }
  const Subject& first = *subjects.front();
  const std::optional<scaling::Demand> reported = round.demand_for(subjects);
  const scaling::Demand demand = reported.value_or(scaling::Demand());
  const bool is_behind_gateway = reported || (round.heard.gateways > 0 && first.endpoint);

  std::vector<scaling::Variant> variants;
  scaling::EngineLoad engines;
  std::string blind_spot = round.silence();
  for (Subject* subject : subjects) {
    variants.push_back(variant_of(*subject, demand, round, is_behind_gateway));
    variants.back().is_called_for = is_called_for(*subject, variants.back(), demand, round.now);
    for (const auto& load : variants.back().engines) {
      engines = {engines.running + load.running, engines.waiting + load.waiting};
    }
    for (const Duration took : subject->target->census().starts) scaler_->note_start(took, round.now);
    if (blind_spot.empty()) blind_spot = subject->blind_spot;
  }
  const double engine_requests = engines.running + engines.waiting;
  if (demand.is_active() || engine_requests > 0) {
    scaler_->note_activity(round.now);
    has_been_used_ = true;
  }
  if (round.is_tick) {
    bypassed_seconds_ = engine_requests > 2 * (demand.running + demand.requests) + 1 ? bypassed_seconds_ + 1 : 0;
  }
  const bool by_engines = !is_behind_gateway || bypassed_seconds_ >= seconds_until_bypassed;
  if (round.is_tick && by_engines) scaler_->observe_engines(variants, blind_spot.empty(), round.now);
  if (round.is_tick && !by_engines) scaler_->observe(demand, variants, blind_spot.empty(), round.now);

  // Only a gateway could hold the request that wakes it.
  const auto created = parse_time(text_at(*first.object, "metadata.creationTimestamp")).value_or(WallTime());
  const bool may_sleep =
      is_behind_gateway && (has_been_used_ || WallClock::now() >= created + first.scaling.initial_cooldown);
  const scaling::Decision decision =
      scaler_->decide(variants,
                      {first.settings.first_token_target, first.scaling.up_delay, first.scaling.down_delay,
                       may_sleep ? std::optional(first.scaling.cooldown) : std::nullopt},
                      round.now);
  for (size_t i = 0; i < subjects.size(); ++i) {
    Subject& subject = *subjects[i];
    subject.replicas = decision.counts[i];
    subject.reason = decision.reason;
    subject.explanation = decision.explanation;
    subject.needed = decision.needed[i];
    subject.has_waiting_requests = demand.waiting + engines.waiting > 0;
    subject.blind_spot = blind_spot;
    subject.signal = is_behind_gateway
                         ? "the demand that Davit's gateways report, and the engines' metrics"
                         : "the engines' metrics alone; no gateway of Davit's could wake it, so it does not sleep";
  }
  if (round.is_tick) memory_.save(scaler_->learned(), *first.object, round.now);
}

}  // namespace davit::controllers::autoscale
