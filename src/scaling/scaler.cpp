#include "scaling/scaler.hpp"

#include <cmath>
#include <numeric>

namespace davit::scaling {
namespace {

// Replicas go only if the rest would carry this much more than the peak, and a mix changes only for this much less
// cost.
constexpr double dead_band = 1.1;
constexpr double worthwhile_saving = 0.97;
constexpr int seconds_until_known = 4;
// The least load that needs a replica.
constexpr double any_load = 1e-6;
// A queue counts for no more than this many batches, since it only shows how long an engine has been too small.
constexpr double most_queued_batches = 2;
// A replica that has not started by then no longer keeps an idle model awake.
constexpr Duration start_deadline = 1h;

Counts counts_of(std::span<const Variant> variants, const auto& count) {
  Counts counts;
  for (const Variant& variant : variants) counts.push_back(std::invoke(count, variant));
  return counts;
}

int usable(const Variant& variant) { return std::clamp(variant.desired - variant.blocked, 0, variant.most); }

// A variant that is blocked carries no more than it has, and the rest spills over to others. It goes on asking for what
// it would be given otherwise, since pods that wait are what makes room appear.
Counts mix_for(double load, std::vector<Offer> offers, std::span<const Variant> variants, const Counts& ideal) {
  for (size_t i = 0; i < offers.size(); ++i) {
    if (variants[i].blocked == 0) continue;
    offers[i].most = usable(variants[i]);
    offers[i].least = std::min(offers[i].least, offers[i].most);
  }
  Counts counts = cheapest_mix(offers, load);
  for (size_t i = 0; i < offers.size(); ++i) {
    if (variants[i].blocked > 0) counts[i] = std::max(counts[i], ideal[i]);
  }
  return counts;
}

}  // namespace

void Scaler::observe(const Demand& demand, std::span<const Variant> variants, bool is_whole, TimePoint now) {
  std::vector<std::optional<double>> costs;
  size_t own_replicas = 0;
  const ReplicaDemand* example = nullptr;
  for (const Variant& variant : variants) {
    double rate = 0;
    for (const ReplicaDemand& replica : demand.replicas) {
      if (std::ranges::count(variant.pods, replica.name) == 0) continue;
      ++own_replicas;
      example = &replica;
      rate += 1 / std::max(replica.seconds_for(demand.typical), 1e-9);
    }
    costs.push_back(rate > 0 ? std::optional(static_cast<double>(variant.pods.size()) / rate) : std::nullopt);
  }
  if (demand.typical.output > 0) {
    learned_.seconds_per_request = compare(variants, costs).value_or(learned_.seconds_per_request);
  }
  if (demand.is_active()) {
    others_ = static_cast<double>(demand.replicas.size() - std::min(own_replicas, demand.replicas.size()));
  }

  // This second's prompts may be longer or shorter than the typical one.
  double weight = 1;
  if (example != nullptr && demand.requests > 0 && demand.typical.prompt > 0) {
    const double length = demand.prompt_tokens / demand.requests / demand.typical.prompt;
    weight = example->seconds_for(
                 {length * demand.typical.prompt, length * demand.typical.uncached, demand.typical.output}) /
             std::max(example->seconds_for(demand.typical), 1e-9);
  }
  if (demand.is_active()) note_activity(now);
  inputs_ = fmt::format("{:.0f} new, {:.0f} running and {:.0f} waiting requests, each {:.3f} s of a replica",
                        demand.requests, demand.running, demand.waiting, learned_.seconds_per_request);
  record({.load = demand.requests * weight * learned_.seconds_per_request,
          .backlog = demand.waiting * learned_.seconds_per_request,
          .requests = demand.requests,
          .started = demand.started,
          .late = demand.late},
         variants, is_whole, now);
}

void Scaler::observe_engines(std::span<const Variant> variants, bool is_whole, TimePoint now) {
  std::vector<std::optional<double>> costs;
  EngineLoad total;
  double load = 0;
  for (const Variant& variant : variants) {
    double& seats = learned_.seats.try_emplace(variant.name, 0).first->second;
    for (const EngineLoad& engine : variant.engines) {
      // Some count what is merely cached as in use.
      if (engine.running + engine.waiting == 0) continue;
      // An engine that keeps a queue shows how many it can run, and one that runs more shows that it can.
      if ((engine.waiting > 0 && seats == 0) || (seats > 0 && engine.running > seats)) seats = engine.running;
      const double by_cache =
          engine.cache_usage > 0 ? std::max(engine.running, 1.0) / engine.cache_usage : default_seats;
      const double batch = std::max(1.0, std::min(by_cache, seats > 0 ? seats : default_seats));
      const double queued = std::min(engine.waiting / (engine.running > 0 ? std::min(batch, engine.running) : batch),
                                     most_queued_batches);
      load += speed_of(variant) * (std::max(engine.running / batch, engine.cache_usage) + queued);
      total = {total.running + engine.running, total.waiting + engine.waiting,
               std::max(total.cache_usage, engine.cache_usage)};
    }
    costs.push_back(seats > 0 && !variant.engines.empty() ? std::optional(1 / seats) : std::nullopt);
  }
  compare(variants, costs);
  others_ = 0;
  if (total.running + total.waiting > 0) note_activity(now);
  inputs_ = fmt::format("engines have {:.0f} running and {:.0f} waiting requests, and caches up to {:.0f}% full",
                        total.running, total.waiting, 100 * total.cache_usage);
  record({.load = load}, variants, is_whole, now);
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

std::optional<double> Scaler::compare(std::span<const Variant> variants,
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

void Scaler::record(Sample sample, std::span<const Variant> variants, bool is_whole, TimePoint now) {
  whole_seconds_ = is_whole ? std::min(whole_seconds_ + 1, seconds_until_known) : 0;
  is_whole_ = whole_seconds_ == seconds_until_known;
  if (!is_whole) watched_since_ = now;
  if (!is_whole && sample.load == 0) return;
  sample.supply = others_;
  for (const Variant& variant : variants) sample.supply += variant.ready * speed_of(variant);
  // A burst that is over before a replica could start is no reason to ask for one.
  history_.add(sample, static_cast<size_t>(std::clamp(learned_.start_seconds, 15.0, 120.0)));
  learned_.utilisation = history_.judge(learned_.utilisation).value_or(learned_.utilisation);
}

// In replicas of speed one.
double Scaler::find_need(double level, const Rules& rules, double supply, bool is_starting) const {
  // A backlog may be left from an earlier shortage, so it does no more than double the replicas, and not while any
  // start.
  const double backlog = is_starting ? 0 : history_.standing_backlog();
  const double to_clear =
      backlog > 0 ? std::min(history_.level() + backlog / to_seconds(rules.first_token_target), 2 * supply + others_)
                  : 0;
  // Where the load is far above its estimate, something that limits the engines has not been found.
  const double measured = is_starting ? 0 : history_.saturated_level();
  const bool is_misjudged = measured > 2 * history_.level();
  return std::max(0.0, std::max((is_misjudged ? measured : level) / learned_.utilisation, to_clear) - others_);
}

std::vector<Offer> Scaler::offers_of(std::span<const Variant> variants) const {
  std::vector<Offer> offers;
  for (const Variant& variant : variants) {
    const int least = std::min(std::max(variant.least, variant.is_called_for ? 1 : 0), variant.most);
    offers.push_back({variant.price, speed_of(variant), least, variant.most});
  }
  return offers;
}

std::string Scaler::describe(double need, const Rules& rules) const {
  return fmt::format(
      "{}; a load of {:.2f} replicas, at the {:.0f}% that meets a first token in {:g} s, needs {:.2f}; a start takes "
      "{:.0f} s",
      inputs_, history_.level(), 100 * learned_.utilisation, to_seconds(rules.first_token_target), need,
      learned_.start_seconds);
}

Decision Scaler::decide(std::span<const Variant> variants, const Rules& rules, TimePoint now) {
  const std::vector<Offer> offers = offers_of(variants);
  const Counts current = counts_of(variants, &Variant::desired);
  const Counts working = counts_of(variants, usable);
  const double supply = capacity_of(offers, working);
  const bool is_starting =
      std::ranges::any_of(variants, [](const Variant& variant) { return usable(variant) > variant.ready; });
  const bool is_asleep = std::reduce(current.begin(), current.end()) == 0;

  if (!watched_since_) watched_since_ = now;
  const Duration idle_for = now - std::max(*watched_since_, active_at_.value_or(*watched_since_));
  const bool is_in_use = active_at_ && now - *active_at_ < 2s;
  const bool is_idle = is_asleep || (is_whole_ && rules.idle_delay &&
                                     idle_for >= *rules.idle_delay + (is_starting ? start_deadline : 0s));
  const double load_need = find_need(history_.level(), rules, supply, is_starting);
  const bool sleeps = is_idle && (!is_in_use || (is_asleep && others_ > 0 && load_need == 0));
  const double need = sleeps ? 0 : std::max(load_need, any_load);

  // Whatever is not known is taken to have needed all that there is.
  if (peaks_.empty() || !is_whole_) peaks_.add(supply, now, rules.down_delay);
  if (sleeps) peaks_.clear();
  // A burst that is over before the replicas for it are ready is not remembered, so those are called off again.
  const double ready = capacity_of(offers, counts_of(variants, &Variant::ready));
  const double proven =
      std::min(need, std::max(ready / dead_band, find_need(history_.proven_level(), rules, supply, is_starting)));
  peaks_.add(is_whole_ ? proven : std::max(need, supply), now, rules.down_delay);
  rises_.add(need, now, rules.up_delay);
  const double lasting_need = std::max(rises_.lowest(), std::min(need, any_load));

  const Counts ideal = cheapest_mix(offers, std::max(peaks_.highest(), lasting_need));
  std::vector<Offer> kept = offers;
  for (size_t i = 0; i < kept.size(); ++i) kept[i].least = std::clamp(working[i], kept[i].least, kept[i].most);
  Decision decision{.counts = mix_for(lasting_need, kept, variants, ideal), .reason = is_asleep ? "Woken" : "ScaledUp"};
  const bool is_quiet = idle_for >= from_seconds(std::clamp(learned_.start_seconds, 5.0, 60.0)) && !is_starting;
  decision.needed = is_whole_ ? cheapest_mix(offers, is_quiet ? 0 : need * dead_band) : current;

  const Counts lean = mix_for(std::max(peaks_.highest(), need) * dead_band, offers, variants, ideal);
  if (is_whole_ && price_of(offers, lean) <= worthwhile_saving * price_of(offers, decision.counts) &&
      lean != decision.counts) {
    // The cheaper replicas start before the dearer ones stop.
    const bool is_ready = std::ranges::equal(lean, variants, [](int count, const Variant& variant) {
      return count <= variant.ready + variant.blocked || count <= variant.least;
    });
    const bool only_removes = std::ranges::equal(lean, current, std::less_equal());
    const bool replaces = !only_removes || (!is_ready && lean.size() > 1);
    for (size_t i = 0; i < lean.size(); ++i) {
      decision.counts[i] = replaces ? std::max(lean[i], decision.counts[i]) : lean[i];
    }
    decision.reason = sleeps ? "Slept" : only_removes ? "ScaledDown" : "Rebalanced";
  }
  if (!is_whole_) {
    for (size_t i = 0; i < current.size(); ++i) {
      decision.counts[i] = std::max(decision.counts[i], std::min(current[i], variants[i].most));
    }
  }

  if (decision.counts == current) return {current, decision.needed};
  if (lasting_need <= supply && decision.reason != "Slept" && decision.counts != lean &&
      decision.reason != "Rebalanced") {
    decision.reason = "KeptInBounds";
  }
  decision.explanation =
      decision.reason == "Slept" ? fmt::format("no request for {}", format_duration(idle_for)) : describe(need, rules);
  if (decision.reason == "ScaledDown") {
    decision.explanation +=
        fmt::format("; the highest need in {} was {:.2f}", format_duration(rules.down_delay), peaks_.highest());
  }
  return decision;
}

}  // namespace davit::scaling
