#include "scaling/gpu_sharing.hpp"

#include "support.hpp"

namespace davit::scaling {
namespace {

GpuUser user(const std::string& name, int priority, int placed, int needed, const std::string& ns = "a") {
  return {.name = name,
          .model = name,
          .ns = ns,
          .gpus = 1,
          .priority = priority,
          .min_replicas = 1,
          .needed = needed,
          .placed = placed,
          .unplaced = std::max(needed - placed, 0),
          .has_waiting_requests = needed > placed};
}

std::map<std::string, int> ceilings_for(const std::vector<GpuUser>& users) {
  GpuSharing sharing;
  sharing.share(users, TimePoint(1h));
  std::map<std::string, int> lowered;
  for (const auto& [name, ceiling] : sharing.share(users, TimePoint(1h + 2s))) {
    if (ceiling.replicas < std::ranges::find(users, name, &GpuUser::name)->placed) lowered[name] = ceiling.replicas;
  }
  return lowered;
}

using Ceilings = std::map<std::string, int>;

TEST(GpuSharing, TakesNoWholeCardForAModelThatWaitsForAPartition) {
  std::vector users{user("idle", 0, 3, 0), user("taker", 0, 0, 1)};
  users[0].resource = "nvidia.com/gpu";
  users[1].resource = "nvidia.com/mig-1g.10gb";
  EXPECT_EQ(ceilings_for(users), Ceilings());
  users[0].resource = users[1].resource;
  EXPECT_EQ(ceilings_for(users), (Ceilings{{"idle", 2}}));
}

TEST(GpuSharing, TakesIdleReplicasThenThoseOfLowerPriorityAndKeepsMinimums) {
  const std::vector others{user("idle", 9, 3, 0), user("equal", 5, 4, 4), user("low", 1, 3, 3),
                           user("lowest", 0, 2, 2)};
  const auto with_taker = [&](int needed) {
    std::vector users = others;
    users.push_back(user("taker", 5, 0, needed));
    return ceilings_for(users);
  };
  EXPECT_EQ(with_taker(1), (Ceilings{{"idle", 2}}));
  EXPECT_EQ(with_taker(3), (Ceilings{{"idle", 1}, {"lowest", 1}}));
  EXPECT_EQ(with_taker(99), (Ceilings{{"idle", 1}, {"lowest", 1}, {"low", 1}}));
}

TEST(GpuSharing, TakesNoMoreUntilTheSchedulerHasHadTimeToUseWhatWasFreed) {
  // A replica can stop between two rounds, or drain over many.
  for (const Duration drain : {0s, 60s}) {
    std::vector users{user("taker", 5, 0, 1), user("first", 0, 2, 0), user("second", 1, 2, 0)};
    GpuSharing sharing;
    TimePoint now{1h};
    const auto second_keeps_after = [&](Duration time) {
      for (const TimePoint end = now + time; now < end; now += 1s) sharing.share(users, now);
      return sharing.share(users, now).at("second").replicas;
    };
    EXPECT_EQ(second_keeps_after(1s), 2);
    users[1].placed = users[1].leaving = 1;
    if (drain > 0s) second_keeps_after(drain);
    users[1].leaving = 0;
    EXPECT_EQ(second_keeps_after(11s), 2);
    EXPECT_EQ(second_keeps_after(5s), 1);
  }
}

TEST(GpuSharing, AModelThatCanNeverBePlacedHoldsNoOtherBack) {
  for (const int placed : {0, 9}) {
    const std::vector users{user("taker", 5, 0, 1), user("low", 0, placed, 9)};
    GpuSharing sharing;
    for (TimePoint now{1h}; now < TimePoint(1h + 30s); now += 1s) sharing.share(users, now);
    EXPECT_TRUE(sharing.share(users, TimePoint(1h + 30s)).empty());
  }
}

TEST(GpuSharing, TakesNothingThatWouldNotHelpOrThatAPriorityWasNotGrantedFor) {
  GpuUser large = user("taker", 5, 0, 1);
  large.gpus = 4;
  EXPECT_EQ(ceilings_for({large, user("idle", 0, 3, 0)}), Ceilings());
  GpuUser other_kind = user("idle", 0, 9, 0);
  other_kind.accelerator = "T4";
  large.accelerator = "H100";
  EXPECT_EQ(ceilings_for({large, other_kind}), Ceilings());
  EXPECT_EQ(ceilings_for({user("taker", 5, 0, 1), user("busy", 0, 3, 3, "b")}), Ceilings());
}

}  // namespace
}  // namespace davit::scaling
