#include "api/handover.hpp"

#include "support.hpp"

namespace davit::api {
namespace {

const WallTime evicted_at = WallClock::from_time_t(2'000'000'000);

PodPtr evicted_pod(const std::string& reason = "EvictionByEvictionAPI", StringMap labels = {}) {
  Pod pod{.metadata = {.labels = std::move(labels), .deletion_timestamp = evicted_at + 300s}};
  pod.status.conditions.items = {
      {.type = "Ready", .status = true},
      {.type = "DisruptionTarget", .status = true, .reason = reason, .last_transition_time = evicted_at}};
  keep_serving_fields(pod);
  return std::make_shared<const Pod>(std::move(pod));
}

PodPtr successor(bool is_ready) {
  return std::make_shared<const Pod>(Pod{.status = {.conditions = {{{.type = "Ready", .status = is_ready}}}}});
}

TEST(Handover, LastsUntilTheSuccessorServesOrAFifthOfTheGracePeriodIsLeft) {
  EXPECT_TRUE(find_handover({evicted_pod()}, evicted_at));
  EXPECT_TRUE(find_handover({successor(false), evicted_pod()}, evicted_at + 239s));
  EXPECT_FALSE(find_handover({successor(false), evicted_pod()}, evicted_at + 240s));
  EXPECT_FALSE(find_handover({successor(true), evicted_pod()}, evicted_at));
}

TEST(Handover, IsNotForAPodWhoseRoomIsNeededOrThatHasNoSuccessor) {
  EXPECT_FALSE(find_handover({evicted_pod("PreemptionByScheduler")}, evicted_at));
  EXPECT_FALSE(find_handover({evicted_pod("EvictionByEvictionAPI", {{"davit.dev/no-successor", "true"}})}, evicted_at));
}

}  // namespace
}  // namespace davit::api
