#include "scaling/scaler.hpp"

#include <cmath>

namespace davit::scaling {
namespace {

constexpr int seconds_until_known = 4;
// A queue counts for no more than this many batches, since it only shows how long an engine has been too small.
constexpr double most_queued_batches = 2;
// Fewer requests than this on a replica hardly slow each other.
constexpr double least_batch = 2;
// Until then the mean gap still tells of the load before.
constexpr int seconds_until_unloaded = 60;
// About this many seconds make up the load by which GPUs move between roles.
constexpr double role_load_seconds = 45;

}  // namespace

void Scaler::observe(const Demand& demand, std::span<const Variant> variants, bool is_complete, TimePoint now) {
  std::vector<std::optional<double>> costs;
  size_t own_replicas = 0;
  const ReplicaDemand* example = nullptr;
  for (const Variant& variant : variants) {
    double rate = 0;
    double max_running = 0;
    for (const ReplicaDemand& replica : demand.replicas) {
      if (std::ranges::count(variant.pods, replica.name) == 0) continue;
      ++own_replicas;
      example = &replica;
      // A replica reports the default until it has been full, which says nothing against what is known.
      if (replica.max_running < default_max_running) max_running = std::max(max_running, replica.max_running);
      rate += 1 / std::max(replica.seconds_for(demand.typical, variant.token_gap_target), 1e-9);
    }
    if (demand.running > 0 && variant.max_concurrent == 0) learn_max_running(variant, max_running);
    costs.push_back(rate > 0 ? std::optional(static_cast<double>(variant.pods.size()) / rate) : std::nullopt);
  }
  if (demand.typical.output > 0) {
    learned_.seconds_per_request = learn_speeds(variants, costs).value_or(learned_.seconds_per_request);
  }
  if (demand.is_active()) {
    other_replicas_ = static_cast<double>(demand.replicas.size() - std::min(own_replicas, demand.replicas.size()));
  }

  if (example != nullptr && demand.typical.output > 0) {
    note_role_load(demand, *example, variants.front().token_gap_target);
  }

  // This second's prompts may be longer or shorter than the typical one.
  double weight = 1;
  if (example != nullptr && demand.requests > 0 && demand.typical.prompt > 0) {
    const double length = demand.prompt_tokens / demand.requests / demand.typical.prompt;
    RequestShape shape = demand.typical;
    for (double* amount : {&shape.prompt, &shape.uncached, &shape.transfer}) *amount *= length;
    weight = example->seconds_for(shape) / std::max(example->seconds_for(demand.typical), 1e-9);
  }
  if (demand.is_active()) note_activity(now);
  note_queue(demand);
  inputs_ = fmt::format("{:.0f} new, {:.0f} running and {:.0f} waiting requests, each {:.3f} s of a replica",
                        demand.requests, demand.running, demand.waiting, learned_.seconds_per_request);
  if (demand.typical.transfer > 0) inputs_ += fmt::format(" and {:.3f} s of its link", demand.typical.transfer);
  double load = demand.requests * weight * learned_.seconds_per_request;
  if (const std::optional<Duration> target = variants.front().token_gap_target) {
    load = std::max(load, load_by_token_gaps(demand, *target));
    inputs_ += fmt::format(", with {:.0f} ms between tokens for a target of {:g} s", 1000 * demand.typical.token_gap,
                           to_seconds(*target));
  }
  record({.load = load,
          .backlog = demand.waiting * learned_.seconds_per_request,
          .requests = demand.requests,
          .started = demand.started,
          .late = demand.late},
         variants, is_complete, now);
}

void Scaler::observe_engines(std::span<const Variant> variants, bool is_complete, TimePoint now) {
  std::vector<std::optional<double>> costs;
  EngineLoad total;
  double load = 0;
  for (const Variant& variant : variants) {
    double& max_running = learned_.max_running.try_emplace(variant.name, 0).first->second;
    for (const EngineLoad& engine : variant.engines) {
      // Some count what is merely cached as in use.
      if (engine.running + engine.waiting == 0) continue;
      // An engine that keeps a queue shows how many it can run, and one that runs more shows that it can.
      if ((engine.waiting > 0 && max_running == 0) || (max_running > 0 && engine.running > max_running)) {
        max_running = engine.running;
      }
      const double by_cache =
          engine.cache_usage > 0 ? std::max(engine.running, 1.0) / engine.cache_usage : default_max_running;
      const double batch = std::max(1.0, std::min(by_cache, max_running > 0 ? max_running : default_max_running));
      const double queued = std::min(engine.waiting / (engine.running > 0 ? std::min(batch, engine.running) : batch),
                                     most_queued_batches);
      load += speed_of(variant) * (std::max(engine.running / batch, engine.cache_usage) + queued);
      total = {total.running + engine.running, total.waiting + engine.waiting,
               std::max(total.cache_usage, engine.cache_usage)};
    }
    costs.push_back(max_running > 0 && !variant.engines.empty() ? std::optional(1 / max_running) : std::nullopt);
  }
  learn_speeds(variants, costs);
  other_replicas_ = 0;
  if (total.running + total.waiting > 0) note_activity(now);
  inputs_ = fmt::format("engines have {:.0f} running and {:.0f} waiting requests, and caches up to {:.0f}% full",
                        total.running, total.waiting, 100 * total.cache_usage);
  role_load_.reset();
  record({.load = load}, variants, is_complete, now);
}

void Scaler::note_queue(const Demand& demand) {
  waiting_ = demand.waiting;
  held_ = demand.replicas.empty() ? demand.waiting : 0;
  for (const EndpointDemand& endpoint : demand.endpoints) held_ = std::max(0.0, held_ - endpoint.held);
}

void Scaler::note_start(Duration took, TimePoint now) {
  const double weight = std::exchange(has_seen_start_, true) ? 0.3 : 1;
  learned_.start_seconds += weight * (to_seconds(took) - learned_.start_seconds);
  watched_since_ = now;
}

double Scaler::speed_of(const Variant& variant) const {
  const auto known = learned_.speeds.find(variant.name);
  return known == learned_.speeds.end() ? 1 : known->second;
}

double Scaler::concurrency_of(const Variant& variant) const {
  if (variant.max_concurrent > 0) return variant.max_concurrent;
  const auto known = learned_.max_running.find(variant.name);
  return known == learned_.max_running.end() || known->second < 1 ? default_max_running : known->second;
}

void Scaler::learn_max_running(const Variant& variant, double reported) {
  if (reported > 0) learned_.max_running[variant.name] = reported;
  const auto known = learned_.max_running.find(variant.name);
  if (known == learned_.max_running.end() || known->second == 0) return;
  for (const EngineLoad& engine : variant.engines) known->second = std::max(known->second, engine.running);
}

std::optional<double> Scaler::learn_speeds(std::span<const Variant> variants,
                                           const std::vector<std::optional<double>>& costs) {
  double total = 0;
  double count = 0;
  for (size_t i = 0; i < variants.size(); ++i) {
    total += costs[i] ? std::log(*costs[i] * speed_of(variants[i])) : 0;
    count += costs[i] ? 1 : 0;
  }
  if (count == 0) return std::nullopt;
  const double common = std::exp(total / count);
  for (size_t i = 0; i < variants.size() && count > 1; ++i) {
    const double speed = speed_of(variants[i]);
    if (costs[i]) {
      learned_.speeds[variants[i].name] = std::clamp(speed * std::pow(common / *costs[i] / speed, 0.1), 0.01, 100.0);
    }
  }
  return common;
}

// The least that the measured gaps call for, whatever the learned costs say: a gap falls no faster than its batch. A
// target that a replica misses with hardly a batch gives way to one that it can meet.
double Scaler::load_by_token_gaps(const Demand& demand, Duration target) {
  const auto replicas = static_cast<double>(demand.replicas.size());
  const double gap = demand.typical.token_gap;
  double& before = replicas_behind_gaps_.emplace(std::min(replicas_behind_gaps_.value_or(replicas), replicas));
  before += (replicas - before) / std::max(2 * demand.typical.output * gap, 1.0);
  if (demand.running > least_batch * replicas) {
    unloaded_seconds_ = 0;
    return learned_.utilisation * before * gap / std::max(to_seconds(target), 1.5 * unloaded_token_gap_);
  }
  if (demand.running > 0 && ++unloaded_seconds_ >= seconds_until_unloaded) unloaded_token_gap_ = gap;
  return 0;
}

void Scaler::note_role_load(const Demand& demand, const ReplicaDemand& example, std::optional<Duration> token_gap) {
  const RequestShape& shape = demand.typical;
  RoleLoad& load = role_load_ ? *role_load_ : role_load_.emplace();
  load.seconds = std::min(load.seconds + 1, role_load_seconds);
  const auto follow = [&](double& mean, double value) { mean += (value - mean) / load.seconds; };
  follow(load.prefill_tokens, demand.prompt_tokens * shape.uncached / std::max(shape.prompt, 1.0));
  follow(load.decode, demand.requests * example.seconds_for({shape.prompt, 0, shape.output}, token_gap));
  follow(load.links, demand.prompt_tokens / std::max(shape.prompt, 1.0) * shape.transfer);
  if (token_gap) follow(load.token_gap, shape.token_gap / to_seconds(*token_gap));
  load.prefill_tokens_per_replica = 1 / std::max(example.per_prefill_token, 1e-13);
}

void Scaler::record(LoadSample sample, std::span<const Variant> variants, bool is_complete, TimePoint now) {
  complete_seconds_ = is_complete ? std::min(complete_seconds_ + 1, seconds_until_known) : 0;
  is_complete_ = complete_seconds_ == seconds_until_known;
  if (is_complete_ || !is_complete) warms_up_from_sleep_ = false;
  if (!is_complete) watched_since_ = now;
  if (!is_complete && sample.load == 0) return;
  sample.supply = other_replicas_;
  for (const Variant& variant : variants) sample.supply += variant.ready * speed_of(variant);
  // A burst that is over before a replica could start is no reason to ask for one.
  history_.add(sample, static_cast<size_t>(std::clamp(learned_.start_seconds, 15.0, 120.0)));
  new_sample_ = sample;
  learned_.utilisation = history_.adjust_utilisation(learned_.utilisation).value_or(learned_.utilisation);
}

}  // namespace davit::scaling
