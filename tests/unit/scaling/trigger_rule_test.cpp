#include "scaling/trigger_rule.hpp"

#include "scaling/invocation_log.hpp"
#include "support.hpp"

namespace davit::scaling {
namespace {

struct Scaled {
  int after(Duration wait, const std::vector<TriggerReading>& readings) {
    state.ready = state.desired = rule.propose(readings, true, state, settings, now += wait).replicas;
    return state.desired;
  }

  TriggerRule::State state{2, 2};
  TriggerRule::Settings settings{.max_replicas = 100};
  TriggerRule rule;
  TimePoint now{24h};
};

TriggerReading average(std::optional<double> value) { return {.value = value, .target = 10, .activation = 1}; }

TEST(TriggerRule, FollowsTheHpasArithmetic) {
  EXPECT_EQ(Scaled().after(0s, {average(22)}), 2);
  EXPECT_EQ(Scaled().after(0s, {average(22.1)}), 3);
  EXPECT_EQ(Scaled().after(0s, {{.value = 22.1, .target = 10, .is_average = false}}), 5);
  EXPECT_EQ(Scaled().after(0s, {average(31), average(std::nullopt), average(50)}), 5);

  Scaled fast;
  EXPECT_THAT(
      (std::array{fast.after(0s, {average(1e30)}), fast.after(1s, {average(1e30)}), fast.after(15s, {average(1e30)})}),
      ElementsAre(6, 6, 12));
}

TEST(TriggerRule, WindowsDelayBothWaysAndAFailingTriggerBlocksOnlyShrinking) {
  Scaled scaled{.settings = {.max_replicas = 9, .up_delay = 60s}};
  EXPECT_EQ(scaled.after(0s, {average(50)}), 2);
  EXPECT_EQ(scaled.after(59s, {average(50)}), 2);
  EXPECT_EQ(scaled.after(1s, {average(50)}), 5);
  EXPECT_EQ(scaled.after(1s, {average(0), average(std::nullopt)}), 5);
  EXPECT_EQ(scaled.after(1h, {average(0)}), 5);
  EXPECT_EQ(scaled.after(299s, {average(0)}), 5);
  EXPECT_EQ(scaled.after(1s, {average(0)}), 1);
}

TEST(TriggerRule, SleepsAfterTheCooldownsAndWakesAboveTheActivationValue) {
  Scaled scaled{.state = {1, 1},
                .settings = {.min_replicas = 0, .cooldown = 10s, .earliest_sleep = TimePoint(24h + 1min)}};
  EXPECT_EQ(scaled.after(0s, {average(1)}), 1);
  EXPECT_EQ(scaled.after(59s, {average(1)}), 1);
  EXPECT_EQ(scaled.after(1s, {average(std::nullopt)}), 1);
  EXPECT_EQ(scaled.after(1s, {average(1)}), 0);
  EXPECT_EQ(scaled.after(1s, {average(1)}), 0);
  EXPECT_EQ(scaled.after(1s, {average(1.1)}), 1);
  EXPECT_EQ(scaled.after(9s, {average(0)}), 1);
  EXPECT_EQ(scaled.after(1s, {average(0)}), 0);
  scaled.state.replicas_for_held = 1;
  EXPECT_EQ(scaled.after(1s, {average(std::nullopt)}), 1);
}

TEST(InvocationLog, AnswersSageMakersStatisticsOverAPeriod) {
  const TimePoint now{24h};
  InvocationLog log;
  log.add({.invocations = {100}}, 1, now - 61s);
  log.add({.invocations = {4, 1, 0, 2}}, 2, now - 1s);
  log.add({.invocations = {6, 0, 0, 6}}, 2, now);
  EXPECT_EQ(log.read("Invocations", "Sum", 60s, now), 10);
  EXPECT_EQ(log.read("InvocationsPerInstance", "Sum", 60s, now), 5);
  EXPECT_EQ(log.read("Invocation4XXErrors", "Average", 60s, now), 0.1);
  EXPECT_EQ(log.read("ModelLatency", "Maximum", 60s, now), 1e6);
  EXPECT_FALSE(log.read("Invocations", "Sum", 60s, now + 60s));
}

TEST(TriggerRule, HeldRequestsSizeAWakeWhateverTheTriggersSay) {
  Scaled scaled{.state = {.replicas_for_held = 1}, .settings = {.min_replicas = 0, .max_replicas = 9, .up_delay = 1h}};
  EXPECT_EQ(scaled.after(0s, {average(0)}), 1);
  scaled.state.replicas_for_held = 7;
  EXPECT_EQ(scaled.after(0s, {average(0)}), 7);
  EXPECT_EQ(scaled.after(1h, {average(0)}), 7);
  scaled.state.replicas_for_held = 20;
  EXPECT_EQ(scaled.after(0s, {average(0)}), 9);
}

}  // namespace
}  // namespace davit::scaling
