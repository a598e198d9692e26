#include "routing/fleet.hpp"
#include "scaling/demand.hpp"

namespace davit::routing {
namespace {

// Two replicas that are read ten times a second. Requests go to the first one first.
struct Watched : Fleet {
  Watched() : Fleet({.strategy = Strategy::round_robin}, 2) { pass(100ms); }

  void pass(Duration length, const std::function<LoadReport()>& report = [] { return LoadReport{.progress = 0}; }) {
    for (const TimePoint end = now + length; now < end;) {
      now += 100ms;
      for (Replica& replica : replicas) {
        router.observe(replica, report(), now);
        router.check_progress(replica, false, now);
      }
    }
  }

  [[nodiscard]] bool is_stalled() const { return replicas[0].stall.is_stalled() && replicas[0].health.is_ejected(); }
};

TEST(Stall, AnIdleReplicaOwesNothing) {
  Watched fleet;
  fleet.pass(10min);
  EXPECT_FALSE(fleet.is_stalled());
}

TEST(Stall, ARequestLeavesAReplicaThatSaysItIsIdleAndATokenBringsThatOneBack) {
  for (const bool streamed : {true, false}) {
    Watched fleet;
    const Fleet::Sent& sent = fleet.send({.tokens = 10, .streamed = streamed});
    fleet.pass(2s);
    EXPECT_FALSE(fleet.is_stalled());
    fleet.pass(2s);
    EXPECT_TRUE(fleet.is_stalled() && fleet.router.should_move(sent, fleet.now));
    fleet.router.check_progress(fleet.replicas[0], true, fleet.now);
    EXPECT_FALSE(fleet.replicas[0].health.is_ejected() || fleet.router.should_move(sent, fleet.now));
  }
}

TEST(Stall, SilenceAddsUpOverCallersThatGiveUp) {
  Watched fleet;
  for (int i = 0; i < 8; ++i) {
    Fleet::Sent& sent = fleet.send({.tokens = 10, .streamed = true});
    fleet.pass(1s);
    fleet.router.leave(sent, HealthSignal::unknown, std::nullopt, fleet.now);
  }
  EXPECT_TRUE(fleet.is_stalled());
}

TEST(Stall, ALongPromptIsGivenLonger) {
  Watched fleet;
  fleet.send({.tokens = 8000, .streamed = true});
  fleet.pass(30s);
  EXPECT_FALSE(fleet.is_stalled());
}

TEST(Stall, ALongPlainAnswerIsNoStallIfTheEngineCountsStepsOrCannot) {
  double steps = 0;
  const std::function<LoadReport()> counting = [&] { return LoadReport{.running = 1, .progress = ++steps}; };
  const std::function<LoadReport()> not_counting = [] { return LoadReport{.running = 1}; };
  for (const auto& report : {counting, not_counting}) {
    Watched fleet;
    fleet.send({.tokens = 10});
    fleet.pass(10min, report);
    EXPECT_FALSE(fleet.is_stalled());
  }
}

TEST(Stall, ProgressIsSeenAcrossReadingsThatFail) {
  Watched fleet;
  fleet.send({.tokens = 40'000, .streamed = true});
  for (int steps = 1; steps < 200; ++steps) {
    fleet.router.observe(fleet.replicas[0], std::nullopt, fleet.now);
    fleet.pass(10s, [&] { return LoadReport{.running = 1, .progress = steps}; });
    ASSERT_FALSE(fleet.is_stalled());
  }
}

TEST(Stall, AnAnswerThatNeedsNoModelDoesNotEndAnEjection) {
  Watched fleet;
  Fleet::Sent& sent = fleet.send({.tokens = 10});
  fleet.pass(4s);
  fleet.router.note_first_byte(sent, HealthSignal::success, fleet.now);
  fleet.pass(100ms);
  EXPECT_TRUE(fleet.is_stalled());
}

TEST(Stall, AReplicaThatCannotBeReachedIsAvoidedAndNotOverdue) {
  Watched fleet;
  fleet.send({.tokens = 10, .streamed = true});
  fleet.pass(2min);
  fleet.replicas[0].stall.cap_overdue();
  EXPECT_TRUE(fleet.is_stalled());
  EXPECT_LT(fleet.replicas[0].stall.overdue(), 1ms);
}

TEST(Stall, ARequestStaysWhenEveryReplicaHasStalled) {
  Watched fleet;
  const Fleet::Sent& sent = fleet.send({.tokens = 10, .streamed = true});
  fleet.send({.tokens = 10, .streamed = true});
  fleet.pass(1min);
  EXPECT_TRUE(fleet.is_stalled());
  EXPECT_FALSE(fleet.router.should_move(sent, fleet.now));
}

TEST(Stall, AGatewayThatTheReplicaServesOverrulesOneThatFindsItStalled) {
  for (const double others_requests : {0, 1}) {
    scaling::Demand demand{.replicas = {{.name = "a", .in_flight = 1, .stalled_seconds = 70}}};
    demand.add({.replicas = {{.name = "a", .in_flight = others_requests}}});
    EXPECT_EQ(demand.has_stalled_replica(), others_requests == 0);
  }
}

}  // namespace
}  // namespace davit::routing
