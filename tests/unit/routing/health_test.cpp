#include "routing/health.hpp"

#include "support.hpp"

namespace davit::routing {
namespace {

TEST(Health, EjectsAfterErrorsInARowAndAllowsOneTrialAfterEachRest) {
  const TimePoint start;
  Health health;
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

}  // namespace
}  // namespace davit::routing
