#include "scaling/trigger_rule.hpp"

#include <cmath>

#include "base/text.hpp"

namespace davit::scaling {
namespace {

constexpr double tolerance = 0.1;

// Both keep three decimals.
double truncated(double value) { return std::trunc(value * 1000 + 1e-6) / 1000; }

double replicas_for(const TriggerReading& reading, const TriggerRule::State& state) {
  const double ratio = truncated(*reading.value) / reading.target;
  if (std::abs((reading.is_average ? ratio / state.desired : ratio) - 1) <= tolerance + 1e-9) return state.desired;
  if (!reading.is_average && state.ready == 0) return state.desired;
  return std::max(0.0, std::ceil((reading.is_average ? ratio : ratio * state.ready) - 1e-9));
}

std::string describe(const TriggerReading& reading, const TriggerRule::State& state) {
  if (!reading.value) return reading.name + " cannot be read";
  return fmt::format("{} is {:g} against {:g}{}, which asks for {:g}", reading.name, *reading.value, reading.target,
                     reading.is_average ? " for each replica" : fmt::format(" with {} ready", state.ready),
                     replicas_for(reading, state));
}

}  // namespace

TriggerRule::Proposal TriggerRule::propose(std::span<const TriggerReading> readings, bool are_fresh, const State& state,
                                           const Settings& settings, TimePoint now) {
  const auto active =
      std::ranges::find_if(readings, [](const TriggerReading& each) { return each.value > each.activation; });
  const bool any_fails = !std::ranges::all_of(readings, &TriggerReading::is_known);
  if (active != readings.end() || state.replicas_for_held > 0) active_at_ = now;
  if (!watched_since_ || state.is_in_use || state.is_starting) watched_since_ = now;

  const int floor = std::min(std::max(settings.min_replicas, 1), settings.max_replicas);
  // No metric counts requests that have yet to reach an engine, so they go before the triggers and their limits.
  if (const int for_held = std::min(state.replicas_for_held, settings.max_replicas); for_held > state.desired) {
    const int replicas = std::max(for_held, floor);
    scale_down_window_.clear();
    return {replicas, state.desired == 0 ? "Woken" : "ScaledUp",
            fmt::format("requests are waiting, and need {}", for_held)};
  }
  if (state.desired == 0) {
    if (floor == 0 || (settings.min_replicas == 0 && active_at_ != now)) return {0};
    scale_down_window_.clear();
    if (active != readings.end()) {
      return {floor, "Woken",
              fmt::format("{} is {:g}, above its activation value of {:g}", active->name, *active->value,
                          active->activation)};
    }
    return {floor, "KeptInBounds", "it was below its minimum"};
  }
  if (const int bounded = std::clamp(state.desired, floor, settings.max_replicas); bounded != state.desired) {
    return {bounded, "KeptInBounds",
            fmt::format("it must have from {} to {}", settings.min_replicas, settings.max_replicas)};
  }

  const Duration idle_for = now - quiet_since();
  const bool may_sleep = settings.min_replicas == 0 && !any_fails && (active_at_ || now >= settings.earliest_sleep);
  if (may_sleep && idle_for > 0s && idle_for >= settings.cooldown) {
    return {0, "Slept", fmt::format("no trigger was active, and no request came, for {}", format_duration(idle_for))};
  }
  if (!are_fresh && now - computed_at_ < sync_period) return {state.desired};
  computed_at_ = now;
  return follow_metrics(readings, state, settings, now);
}

TriggerRule::Proposal TriggerRule::follow_metrics(std::span<const TriggerReading> readings, const State& state,
                                                  const Settings& settings, TimePoint now) {
  double wanted = state.replicas_for_held;
  Strings reasons;
  for (const TriggerReading& reading : readings) {
    wanted = std::max<double>(wanted, reading.value ? replicas_for(reading, state) : 0);
    if (!reading.is_known()) wanted = std::max<double>(wanted, state.desired);
    reasons.push_back(describe(reading, state));
  }
  // What came before the first reading is unknown, and may have needed all that there is.
  if (scale_down_window_.empty()) scale_down_window_.add(state.desired, now, settings.down_delay);
  if (scale_up_window_.empty()) scale_up_window_.add(state.desired, now, settings.up_delay);
  scale_up_window_.add(wanted, now, settings.up_delay);
  scale_down_window_.add(wanted, now, settings.down_delay);
  sizes_.add(state.desired, now, sync_period);

  const double steady =
      std::min(std::max<double>(state.desired, scale_up_window_.lowest()), scale_down_window_.highest());
  const double fastest = std::max({2 * sizes_.lowest(), sizes_.lowest() + 4, 1.0 * state.desired});
  const auto replicas = static_cast<int>(
      std::clamp<double>(std::min(steady, fastest), std::max(settings.min_replicas, 1), settings.max_replicas));
  if (replicas == state.desired) return {replicas};
  sizes_.add(replicas, now, sync_period);
  if (steady != wanted) reasons.push_back(fmt::format("the stabilisation window makes that {:g}", steady));
  if (replicas != steady) reasons.push_back(fmt::format("the bounds and the limit on growth make that {}", replicas));
  return {replicas, replicas > state.desired ? "ScaledUp" : "ScaledDown", join(reasons, "; ")};
}

}  // namespace davit::scaling
