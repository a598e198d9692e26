// The half of the scaler that turns the load that it has observed into counts.
#include <cmath>
#include <numeric>

#include "scaling/scaler.hpp"

namespace davit::scaling {

// The variants as they stand. Capacities and needs are in replicas of speed one.
struct Scaler::Supply {
  std::span<const Variant> variants;
  std::vector<MixOption> options;
  Counts desired;
  // Those of them that are ready or on their way, and what they carry.
  Counts usable;
  double capacity = 0;
  // What held requests call for. It is among the least counts of the options.
  Counts wake;
  bool is_starting = false;
  bool is_asleep = false;

  [[nodiscard]] bool grows_for_wake() const { return !std::ranges::equal(wake, desired, std::less_equal()); }
  [[nodiscard]] Counts mix_for(double load, std::vector<MixOption> bounded, const Counts& ideal) const;
  [[nodiscard]] Counts grown_to(double load, const Counts& ideal) const;
  [[nodiscard]] bool only_shrinks_to(const Counts& counts) const;
  [[nodiscard]] Counts step_towards(const Counts& lean, const Counts& grown) const;
  [[nodiscard]] Counts without_removals(Counts counts) const;
};

struct Scaler::Need {
  // For the load alone, and with the reserve for bursts.
  double for_load = 0;
  double present = 0;
  // The least that it has been for the delay before a rise, and the most for the delay before a fall.
  double sustained = 0;
  double peak = 0;
  Duration idle_for{};
  bool sleeps = false;
};

namespace {

// Replicas go only if the rest would carry this much more than the peak, and a mix changes only for this much less
// cost.
constexpr double dead_band = 1.05;
constexpr double worthwhile_saving = 0.97;
// Bursts are remembered for so many times the delay before a fall, since several must be seen with the lulls between.
constexpr int burst_memory = 4;
constexpr Duration longest_burst_memory = 1h;
// The least load that needs a replica.
constexpr double any_load = 1e-6;
// Prices are divided by this power of speed, which is too small to do more than break a tie.
constexpr double tie_break = 1e-4;
// A replica that has not started by then no longer keeps an idle model awake.
constexpr Duration start_deadline = 1h;

Counts counts_of(std::span<const Variant> variants, const auto& count) {
  Counts counts;
  for (const Variant& variant : variants) counts.push_back(std::invoke(count, variant));
  return counts;
}

int usable_replicas(const Variant& variant) {
  return std::clamp(variant.desired - variant.blocked, 0, variant.max_replicas);
}

// For each variant, the greater count.
Counts greater_of(Counts counts, const Counts& others) {
  std::ranges::transform(counts, others, counts.begin(), std::ranges::max);
  return counts;
}

Counts lesser_of(Counts counts, const Counts& others) {
  std::ranges::transform(counts, others, counts.begin(), std::ranges::min);
  return counts;
}

}  // namespace

Decision Scaler::decide(std::span<const Variant> variants, const Policy& policy, TimePoint now) {
  if (!watched_since_) watched_since_ = now;
  Supply supply = supply_of(variants);
  if (!warms_up_from_sleep_.has_value()) warms_up_from_sleep_ = supply.is_asleep;
  size_wake(supply);
  size_reserve(policy);
  const Need need = stabilise(present_need(supply, policy, now), supply, policy, now);

  // Two mixes compete: what there is, with whatever must be added, and the cheapest that carries the recent peak.
  const Counts ideal = cheapest_mix(supply.options, std::max(need.peak, need.sustained));
  const Counts grown = supply.grown_to(need.sustained, ideal);
  const Counts lean = supply.mix_for(std::max(need.peak, need.present) * dead_band, supply.options, ideal);
  const bool saves = is_complete_ && lean != grown &&
                     price_of(supply.options, lean) <= worthwhile_saving * price_of(supply.options, grown);

  Decision decision{.counts = saves ? supply.step_towards(lean, grown) : grown, .needed = indispensable(need, supply)};
  if (is_complete_) decision.load = role_load_;
  if (!is_complete_) decision.counts = supply.without_removals(decision.counts);
  if (decision.counts == supply.desired) return decision;

  decision.reason = reason_for(decision.counts, lean, saves, need, supply);
  decision.explanation = explain(decision.reason, need, supply, policy);
  return decision;
}

Scaler::Supply Scaler::supply_of(std::span<const Variant> variants) const {
  Supply supply{.variants = variants,
                .desired = counts_of(variants, &Variant::desired),
                .usable = counts_of(variants, usable_replicas)};
  for (const Variant& variant : variants) {
    const int least = std::min(std::max(variant.min_replicas, variant.has_own_callers ? 1 : 0), variant.max_replicas);
    supply.options.push_back({variant.price, speed_of(variant), least, variant.max_replicas});
    supply.is_starting = supply.is_starting || usable_replicas(variant) > variant.ready;
  }
  supply.capacity = capacity_of(supply.options, supply.usable);
  supply.is_asleep = std::reduce(supply.desired.begin(), supply.desired.end()) == 0;
  return supply;
}

// The cheapest way to give every held request a place at once. Here a replica's capacity is in requests.
Counts Scaler::wake_size(const Supply& supply) const {
  Supply places = supply;
  Counts own;
  double held = held_;
  for (size_t i = 0; i < places.options.size(); ++i) {
    const Variant& variant = supply.variants[i];
    MixOption& option = places.options[i];
    option.price /= std::pow(speed_of(variant), tie_break);
    option.capacity = concurrency_of(variant);
    own.push_back(replicas_for_held(variant.held, option.capacity, variant.max_replicas));
    option.min_replicas = std::max(option.min_replicas, own.back());
    held += variant.held;
  }
  return held_ > 0 ? places.grown_to(held, cheapest_mix(places.options, held)) : own;
}

// Once the first replica is ready no request is held, but the others are wanted for as long as any waits.
void Scaler::size_wake(Supply& supply) {
  supply.wake = wake_size(supply);
  for (size_t i = 0; i < supply.wake.size(); ++i) {
    const Variant& variant = supply.variants[i];
    int& asked = wake_[variant.name];
    supply.wake[i] = asked = std::min(std::max(asked, supply.wake[i]), variant.max_replicas);
    supply.options[i].min_replicas = std::max(supply.options[i].min_replicas, asked);
  }
  const bool is_over = std::ranges::equal(supply.wake, supply.variants, std::less_equal(), {}, &Variant::ready);
  if (waiting_ == 0 || is_over) wake_.clear();
}

void Scaler::size_reserve(const Policy& policy) {
  const std::optional<LoadSample> sample = std::exchange(new_sample_, std::nullopt);
  if (!sample) return;
  const double planned = std::ceil(history_.level() / learned_.utilisation);
  bursts_.add({sample->load, planned, sample->requests},
              std::min(burst_memory * policy.down_delay, longest_burst_memory));
  const double in_all = bursts_.reserve(policy.first_token_target, from_seconds(learned_.start_seconds));
  reserve_ = std::max(0.0, in_all - other_replicas_);
}

Scaler::Need Scaler::present_need(const Supply& supply, const Policy& policy, TimePoint now) const {
  const Duration idle_for = now - std::max(*watched_since_, active_at_.value_or(*watched_since_));
  const bool has_idled =
      is_complete_ && policy.idle_delay && idle_for >= *policy.idle_delay + (supply.is_starting ? start_deadline : 0s);
  const bool is_in_use = active_at_ && now - *active_at_ < 2s;
  const double for_load = need_at(history_.level(), supply, policy);
  const bool others_suffice = supply.is_asleep && other_replicas_ > 0 && for_load == 0;
  const bool sleeps = (supply.is_asleep || has_idled) && (!is_in_use || others_suffice);
  if (sleeps) return {.idle_for = idle_for, .sleeps = true};
  return {.for_load = std::max(for_load, any_load),
          .present = std::max({for_load, reserve_, any_load}),
          .idle_for = idle_for};
}

double Scaler::need_at(double level, const Supply& supply, const Policy& policy) const {
  // A backlog may be left from an earlier shortage, so it does no more than double the replicas, and not while any
  // start.
  const double backlog = supply.is_starting ? 0 : history_.standing_backlog();
  const double to_clear = backlog > 0 ? std::min(history_.level() + backlog / to_seconds(policy.first_token_target),
                                                 2 * supply.capacity + other_replicas_)
                                      : 0;
  // Where the load is far above its estimate, something that limits the engines has not been found.
  const double measured = supply.is_starting ? 0 : history_.saturated_level();
  const bool is_misjudged = measured > 2 * history_.level();
  return std::max(0.0, std::max((is_misjudged ? measured : level) / learned_.utilisation, to_clear) - other_replicas_);
}

Scaler::Need Scaler::stabilise(Need need, const Supply& supply, const Policy& policy, TimePoint now) {
  // Whatever is not known is taken to have needed all that there is. A model that was asleep has no such past.
  const bool is_blind = !is_complete_ && !*warms_up_from_sleep_;
  if (scale_down_window_.empty() || is_blind) scale_down_window_.add(supply.capacity, now, policy.down_delay);
  if (need.sleeps) {
    scale_down_window_.clear();
    bursts_.clear();
  }
  // A burst that is over before the replicas for it are ready is not remembered, so those are called off again.
  const Counts ready = counts_of(supply.variants, &Variant::ready);
  const double serving = capacity_of(supply.options, ready) / dead_band;
  const double lasting = std::max({serving, need_at(history_.sustained_level(), supply, policy), reserve_});
  const double woken = capacity_of(supply.options, lesser_of(supply.wake, ready)) / dead_band;
  const double proven = is_complete_ ? std::max(std::min(need.present, lasting), woken) : serving;
  scale_down_window_.add(is_blind ? std::max(need.present, supply.capacity) : proven, now, policy.down_delay);
  scale_up_window_.add(need.present, now, policy.up_delay);

  need.sustained = std::max(scale_up_window_.lowest(), std::min(need.present, any_load));
  need.peak = scale_down_window_.highest();
  return need;
}

Counts Scaler::indispensable(const Need& need, const Supply& supply) const {
  if (!is_complete_) return supply.desired;
  const bool is_quiet =
      need.idle_for >= from_seconds(std::clamp(learned_.start_seconds, 5.0, 60.0)) && !supply.is_starting;
  return cheapest_mix(supply.options, is_quiet ? 0 : need.for_load * dead_band);
}

std::string_view Scaler::reason_for(const Counts& counts, const Counts& lean, bool saves, const Need& need,
                                    const Supply& supply) {
  if (supply.grows_for_wake()) return supply.is_asleep ? "Woken" : "ScaledUp";
  if (saves && need.sleeps) return "Slept";
  if (saves && !supply.only_shrinks_to(lean)) return "Rebalanced";
  if (need.sustained <= supply.capacity && counts != lean) return "KeptInBounds";
  if (saves) return "ScaledDown";
  return supply.is_asleep ? "Woken" : "ScaledUp";
}

std::string Scaler::explain(std::string_view reason, const Need& need, const Supply& supply,
                            const Policy& policy) const {
  if (reason == "Slept") return fmt::format("no request for {}", format_duration(need.idle_for));
  std::string text = fmt::format(
      "{}; a load of {:.2f} replicas, at the {:.0f}% that meets a first token in {:g} s, needs {:.2f}; a start takes "
      "{:.0f} s",
      inputs_, history_.level(), 100 * learned_.utilisation, to_seconds(policy.first_token_target), need.for_load,
      learned_.start_seconds);
  if (reserve_ > 0) text += fmt::format("; bursts that are shorter than a start need {:.2f}", reserve_);
  for (size_t i = 0; i < supply.wake.size(); ++i) {
    if (supply.wake[i] <= supply.desired[i]) continue;
    text += fmt::format("; {:.0f} waiting requests need {} of {}, whose replicas each take {:.0f} at once", waiting_,
                        supply.wake[i], supply.variants[i].name, concurrency_of(supply.variants[i]));
  }
  if (reason == "ScaledDown") {
    text += fmt::format("; the highest need in {} was {:.2f}", format_duration(policy.down_delay), need.peak);
  }
  return text;
}

// A variant that is blocked carries no more than it has, and the rest spills over to others. It goes on asking for what
// it would be given otherwise, since pods that wait are what makes room appear.
Counts Scaler::Supply::mix_for(double load, std::vector<MixOption> bounded, const Counts& ideal) const {
  for (size_t i = 0; i < bounded.size(); ++i) {
    if (variants[i].blocked == 0) continue;
    bounded[i].max_replicas = usable[i];
    bounded[i].min_replicas = std::min(bounded[i].min_replicas, bounded[i].max_replicas);
  }
  Counts counts = cheapest_mix(bounded, load);
  for (size_t i = 0; i < counts.size(); ++i) {
    if (variants[i].blocked > 0) counts[i] = std::max(counts[i], ideal[i]);
  }
  return counts;
}

Counts Scaler::Supply::grown_to(double load, const Counts& ideal) const {
  std::vector<MixOption> kept = options;
  for (size_t i = 0; i < kept.size(); ++i) {
    kept[i].min_replicas = std::clamp(usable[i], kept[i].min_replicas, kept[i].max_replicas);
  }
  return mix_for(load, std::move(kept), ideal);
}

bool Scaler::Supply::only_shrinks_to(const Counts& counts) const {
  return std::ranges::equal(counts, desired, std::less_equal());
}

// The cheaper replicas start before the dearer ones stop.
Counts Scaler::Supply::step_towards(const Counts& lean, const Counts& grown) const {
  const bool is_ready = std::ranges::equal(lean, variants, [](int count, const Variant& variant) {
    return count <= variant.ready + variant.blocked || count <= variant.min_replicas;
  });
  return only_shrinks_to(lean) && (is_ready || lean.size() <= 1) ? lean : greater_of(lean, grown);
}

Counts Scaler::Supply::without_removals(Counts counts) const {
  const auto kept = [](const Variant& variant) { return std::min(variant.desired, variant.max_replicas); };
  return greater_of(std::move(counts), counts_of(variants, kept));
}

}  // namespace davit::scaling
