#include "routing/outlier_detector.hpp"

#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

TEST(OutlierDetector, EjectsAfterErrorsInARowAndAllowsOneTrialAfterEachRest) {
  const TimePoint start;
  OutlierDetector health;
  for (const Symptom symptom :
       {Symptom::server_error, Symptom::server_error, Symptom::none, Symptom::server_error, Symptom::server_error}) {
    health.observe(symptom, start);
  }
  EXPECT_FALSE(health.is_sick());
  health.observe(Symptom::server_error, start);
  EXPECT_FALSE(health.may_take_request(start + 999ms));
  EXPECT_TRUE(health.may_take_request(start + 1s));
  health.note_dispatch(start + 1s);
  EXPECT_FALSE(health.may_take_request(start + 2s));
  health.observe(Symptom::none, start + 2s);
  EXPECT_TRUE(health.may_take_request(start + 2s));
}

TEST(OutlierDetector, AReplicaWhoseAnswersBeginWellAndThenFailStaysEjected) {
  Fleet fleet({}, 1);
  for (int i = 0; i < 10; ++i) {
    Fleet::Sent& sent = fleet.send(prompt("a"));
    fleet.router.note_first_byte(sent, Symptom::none, fleet.now);
    fleet.router.leave(sent, Symptom::server_error, std::nullopt, fleet.now);
    EXPECT_EQ(fleet.replicas[0].health.is_sick(), i >= 2) << i;
  }
}

}  // namespace
}  // namespace davit::routing
