#include "controllers/autoscale/trigger_sizer.hpp"

#include "support.hpp"

namespace davit::controllers::autoscale {
namespace {

TEST(HeldFor, EndpointsShareTheRequestsThatNameOnlyTheirModel) {
  EXPECT_EQ(held_for("a", {.waiting = 25, .endpoints = {{"a"}, {"b"}}}), 13);
  const scaling::Demand pool{.waiting = 25, .endpoints = {{"a", 5}, {"b"}}};
  EXPECT_EQ(held_for("a", pool), 15);
  EXPECT_EQ(held_for("b", pool), 10);
  EXPECT_EQ(held_for("b", {.waiting = 5, .endpoints = {{"a", 5}, {"b"}}}), 0);
}

TEST(HeldFor, AnEndpointsOwnRequestsCountWhileAGatewayListsAReplicaThatHasGone) {
  EXPECT_EQ(held_for("a", {.waiting = 25, .endpoints = {{"a", 7}}}), 25);
  EXPECT_EQ(held_for("a", {.waiting = 25, .replicas = {{.name = "gone"}}, .endpoints = {{"a", 7}}}), 7);
}

}  // namespace
}  // namespace davit::controllers::autoscale
