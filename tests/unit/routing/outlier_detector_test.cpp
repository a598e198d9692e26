#include "routing/outlier_detector.hpp"

#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

TEST(OutlierDetector, EjectsAfterErrorsInARowAndAllowsOneTrialAfterEachRest) {
  const TimePoint start;
  OutlierDetector health;
  for (const HealthSignal health_signal :
       {HealthSignal::server_error, HealthSignal::server_error, HealthSignal::success, HealthSignal::server_error,
        HealthSignal::server_error}) {
    health.observe(health_signal, start);
  }
  EXPECT_FALSE(health.is_ejected());
  health.observe(HealthSignal::server_error, start);
  EXPECT_FALSE(health.may_take_request(start + 999ms));
  EXPECT_TRUE(health.may_take_request(start + 1s));
  health.note_dispatch(start + 1s);
  EXPECT_FALSE(health.may_take_request(start + 2s));
  health.observe(HealthSignal::success, start + 2s);
  EXPECT_TRUE(health.may_take_request(start + 2s));
}

TEST(OutlierDetector, AReplicaWhoseAnswersBeginWellAndThenFailStaysEjected) {
  Fleet fleet({}, 1);
  for (int i = 0; i < 10; ++i) {
    Fleet::Sent& sent = fleet.send(prompt("a"));
    fleet.router.note_first_byte(sent, HealthSignal::success, fleet.now);
    fleet.router.leave(sent, HealthSignal::server_error, std::nullopt, fleet.now);
    EXPECT_EQ(fleet.replicas[0].health.is_ejected(), i >= 2) << i;
  }
}

}  // namespace
}  // namespace davit::routing
