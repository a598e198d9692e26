#include "properties.hpp"

#include <numeric>

#include "scaling/scaler.hpp"
#include "scaling/trigger_rule.hpp"

namespace davit::scaling {
namespace {

using ScalingProperty = Seeded;
INSTANTIATE_TEST_SUITE_P(Seed, ScalingProperty, seeds);

TEST_P(ScalingProperty, CountsStayInBoundsNeverFallWhileBlindAndAreAboveZeroUnderLoad) {
  std::vector<Variant> variants;
  for (int count = draw(1, 3); count > 0; --count) {
    const int least = draw(0, 3) / 2;
    variants.push_back({std::to_string(count), 1.0 * draw(1, 9), least, least + draw(1, 9), least, least});
  }
  Scaler scaler;
  const Policy policy{.down_delay = 1s * draw(0, 60), .idle_delay = 1s * draw(1, 60)};
  double rate = 0;
  bool is_complete = true;
  int total = 0;
  for (TimePoint now{24h}; now < TimePoint(24h + 15min); now += 1s) {
    if (one_in(40)) rate = one_in(3) ? 0 : draw(1, 200);
    if (one_in(is_complete ? 100 : 20)) is_complete = !is_complete;
    if (rate > 0) scaler.note_activity(now);
    scaler.observe({.requests = rate}, variants, is_complete, now);
    const Decision decision = scaler.decide(variants, policy, now);
    const int before = std::exchange(total, std::reduce(decision.counts.begin(), decision.counts.end()));
    ASSERT_TRUE(is_complete || total >= before);
    ASSERT_TRUE(rate == 0 || before == 0 || total > 0);
    for (size_t i = 0; i < variants.size(); ++i) {
      Variant& variant = variants[i];
      ASSERT_THAT(decision.counts[i],
                  testing::AllOf(testing::Ge(variant.min_replicas), testing::Le(variant.max_replicas)));
      ASSERT_TRUE(decision.counts[i] == variant.desired || !decision.explanation.empty());
      variant.desired = decision.counts[i];
      variant.ready = one_in(10) ? variant.desired : std::min(variant.ready, variant.desired);
    }
  }
}

TEST_P(ScalingProperty, TriggersStayInBoundsAndOneThatFailsShrinksNothing) {
  const int least = draw(0, 2);
  const TriggerRule::Settings settings{least, least + draw(1, 20), 1s * draw(0, 30), 1s * draw(0, 60),
                                       1s * draw(0, 60)};
  std::vector<TriggerReading> readings(draw(1, 3), {"trigger", 0, 1.0 * draw(1, 50), one_in(2)});
  TriggerRule rule;
  TriggerRule::State state{least, least};
  for (TimePoint now{24h}; now < TimePoint(25h); now += 1s) {
    if (one_in(20)) {
      pick(readings).value = one_in(5) ? std::nullopt : std::optional(draw(0, 1) * std::pow(10, draw(0, 12)));
    }
    state.is_in_use = one_in(200);
    state.replicas_for_held = state.is_in_use ? draw(1, settings.max_replicas) : 0;
    const int replicas = rule.propose(readings, one_in(5), state, settings, now).replicas;
    ASSERT_THAT(replicas, testing::AllOf(testing::Ge(std::max(least, state.replicas_for_held)),
                                         testing::Le(settings.max_replicas)));
    ASSERT_TRUE(std::ranges::all_of(readings, &TriggerReading::is_known) || replicas >= state.desired);
    state.desired = replicas;
    state.ready = one_in(10) ? replicas : std::min(state.ready, replicas);
  }
}

}  // namespace
}  // namespace davit::scaling
