#include "standalone/scheduler/placement.hpp"

#include "standalone/scheduler/start_costs.hpp"
#include "support.hpp"

namespace davit::standalone {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr std::uint64_t gib = std::uint64_t{1} << 30;

// A machine with 10 GiB of RAM, on which every model may sleep and takes a second to return.
class Placement : public testing::Test {
 protected:
  Placement() {
    state_.occupants.reserve(20);
    state_.waiters.reserve(20);
  }

  static Model model(const std::string& name, bool has_requests) {
    return {{"ns", name}, scaling::ReplicaClaim{.needed = 1, .has_waiting_requests = has_requests}, 1s, 1s};
  }

  Occupant& idle(const std::string& name, std::uint64_t gibibytes, Duration idle_for = 1min) {
    scaling::Activity activity;
    activity.begin_request(now_ - idle_for - 1s);
    activity.end_request(now_ - idle_for);
    return state_.occupants.emplace_back(
        Occupant{name, model(name, false), Phase::serving, now_ - 1h, {.ram = gibibytes * gib}, {}, activity});
  }

  Occupant& busy(const std::string& name, std::uint64_t gibibytes) {
    Occupant& occupant = idle(name, gibibytes);
    occupant.activity->begin_request(now_);
    return occupant;
  }

  Occupant& warm(const std::string& name, std::uint64_t gibibytes, const Strings& gpus = {}) {
    Occupant& occupant = idle(name, gibibytes);
    occupant.phase = Phase::asleep;
    occupant.holds.gpus = GpuGrant{gpus}.in_warm_sleep();
    occupant.keeps = occupant.holds;
    return occupant;
  }

  Waiter& waiting(const std::string& name, std::uint64_t gibibytes, int gpus = 0) {
    LocalPod pod{.metadata = {.uid = name + "-pod"}};
    pod.spec.containers.push_back({.limits = {{"nvidia.com/gpu", gpus}}});
    return state_.waiters.emplace_back(
        Waiter{std::make_shared<LocalPod>(pod), model(name, true), gibibytes * gib, now_});
  }

  void add_gpus(int count) {
    for (int index = 0; index < count; ++index) state_.gpus.push_back({std::to_string(index), "", 24 * gib});
  }

  [[nodiscard]] Strings evicted(Duration later = 0s) const {
    Strings ids;
    for (const auto& eviction : plan_placement(state_, now_ + later).evictions) ids.push_back(eviction.occupant->id);
    return ids;
  }

  // With their GPUs.
  [[nodiscard]] Strings placed(Duration later = 0s) const {
    Strings names;
    for (const auto& each : plan_placement(state_, now_ + later).placements) {
      if (each.footprint) names.push_back(each.waiter->model.key.name + join(each.footprint->gpus.indexes, ""));
    }
    return names;
  }

  [[nodiscard]] Strings promoted(Duration later = 0s) const {
    Strings names;
    for (const auto& each : plan_placement(state_, now_ + later).placements) {
      if (each.promotes) names.push_back(each.waiter->model.key.name);
    }
    return names;
  }

  TimePoint now_ = TimePoint() + 24h;
  MachineState state_{.ram = 10 * gib};
};

TEST_F(Placement, TakesTheCheapestToBringBackAndAmongEqualsTheLongestUnused) {
  idle("dear", 3, 1h).model.return_time = 60s;
  idle("recent", 3, 10s);
  idle("old", 3, 20s).model.return_time = 1100ms;
  Waiter& waiter = waiting("new", 3);
  EXPECT_THAT(evicted(), ElementsAre("old"));
  waiter.ram = 7 * gib;
  EXPECT_THAT(evicted(), UnorderedElementsAre("old", "recent"));
  EXPECT_THAT(placed(), IsEmpty());
}

TEST_F(Placement, PrefillNeverTakesTheRoomOfItsLastDecoder) {
  idle("chat", 9).model.claim->prefill = ObjectKey{"ns", "chat-prefill"};
  waiting("chat-prefill", 5);
  EXPECT_THAT(evicted(), IsEmpty());
  waiting("other", 5);
  EXPECT_THAT(evicted(), ElementsAre("chat"));
}

TEST_F(Placement, SparesWhatWouldNotHelp) {
  idle("small", 1);
  idle("large", 9).model.return_time = 60s;
  waiting("new", 5);
  EXPECT_THAT(evicted(), ElementsAre("large"));
}

TEST_F(Placement, TakesNothingMoreWhileRoomIsBeingFreed) {
  idle("going", 5).phase = Phase::leaving;
  idle("other", 5);
  waiting("new", 5);
  EXPECT_THAT(evicted(), IsEmpty());
  EXPECT_THAT(placed(), IsEmpty());
}

TEST_F(Placement, KeepsMinimumsAndModelsThatAreNotAutoscaled) {
  add_gpus(2);
  idle("least", 0).holds.gpus = {{"0"}};
  state_.occupants.back().model.claim->min_replicas = 1;
  idle("fixed", 0).holds.gpus = {{"1"}};
  state_.occupants.back().model.claim.reset();
  waiting("new", 0, 1).model.claim->priority = 9;
  EXPECT_THAT(evicted(1h), IsEmpty());
  EXPECT_THAT(placed(1h), IsEmpty());
}

TEST_F(Placement, GivesABusyModelItsTurnUnlessPrioritiesDiffer) {
  busy("busy", 10);
  Waiter& waiter = waiting("new", 10);
  EXPECT_THAT(evicted(3900ms), IsEmpty());
  EXPECT_THAT(evicted(4s), ElementsAre("busy"));
  waiter.model.claim->priority = 1;
  EXPECT_THAT(evicted(), ElementsAre("busy"));
  waiter.model.claim->priority = -1;
  EXPECT_THAT(evicted(1h), IsEmpty());
  EXPECT_THAT(placed(1h), IsEmpty());
}

TEST_F(Placement, WaitsOutThePauseOfACallerWhoKeepsAsking) {
  scaling::Activity& activity = *idle("steady", 10, 300ms).activity;
  activity.begin_request(now_ - 200ms);
  activity.end_request(now_);
  waiting("new", 10);
  EXPECT_THAT(evicted(200ms), IsEmpty());
  EXPECT_THAT(evicted(250ms), ElementsAre("steady"));
}

TEST_F(Placement, ReservesRoomSoThatSmallPodsDoNotStarveALargeOne) {
  add_gpus(2);
  busy("busy", 0).holds.gpus = {{"0"}};
  waiting("large", 0, 2).since -= 1s;
  waiting("small", 0, 1);
  waiting("on-cpu", 1);
  EXPECT_THAT(placed(), ElementsAre("on-cpu"));
}

TEST_F(Placement, LetsAModelThatMadeRoomTakeNoneBackWithoutARequest) {
  idle("idle", 10);
  Waiter& waiter = waiting("new", 10);
  waiter.has_made_room = true;
  waiter.model.claim->has_waiting_requests = false;
  EXPECT_THAT(evicted(1h), IsEmpty());
  waiter.model.claim->min_replicas = 1;
  EXPECT_THAT(evicted(), ElementsAre("idle"));
  waiter.model.claim.reset();
  EXPECT_THAT(evicted(), ElementsAre("idle"));
}

TEST_F(Placement, GivesATurnToANewModelAndToOneWithAFixedCount) {
  busy("busy", 10);
  Waiter& waiter = waiting("new", 10);
  waiter.model.claim->has_waiting_requests = false;
  EXPECT_THAT(evicted(4s), ElementsAre("busy"));
  waiter.model.claim.reset();
  EXPECT_THAT(evicted(4s), ElementsAre("busy"));
}

TEST_F(Placement, KeepsTheRoomThatWasMadeForAModelWithNoRequests) {
  Occupant& occupant = busy("busy", 10);
  Waiter& waiter = waiting("new", 10);
  waiter.model.claim->has_waiting_requests = false;
  EXPECT_THAT(promoted(), IsEmpty());
  EXPECT_THAT(promoted(4s), ElementsAre("new"));
  waiter.is_promoted = true;
  occupant.holds = {};
  waiting("busy", 10).since += 4s;
  EXPECT_THAT(placed(5s), ElementsAre("new"));
}

TEST_F(Placement, PromotesTheFirstThatIsOvertakenAndOwedATurn) {
  for (const char* name : {"made-room", "first", "second"}) waiting(name, 10).model.claim->has_waiting_requests = false;
  state_.waiters.front().has_made_room = true;
  waiting("asked-for", 10).since += 1s;
  EXPECT_THAT(placed(1s), ElementsAre("asked-for"));
  EXPECT_THAT(promoted(1s), ElementsAre("first"));
}

TEST_F(Placement, WaitsForTheFirstRequestOfAModelThatHasJustStarted) {
  Occupant& occupant = idle("started", 10);
  occupant.activity.emplace();
  occupant.phase_since = now_;
  waiting("asked-for", 10);
  EXPECT_THAT(evicted(1900ms), IsEmpty());
  EXPECT_THAT(evicted(2s), ElementsAre("started"));
}

TEST_F(Placement, WaitsForAStartButNotForEver) {
  Occupant& starting = idle("starting", 10);
  starting.phase = Phase::starting;
  starting.model.claim->has_waiting_requests = true;
  waiting("new", 10);
  EXPECT_THAT(evicted(9min), IsEmpty());
  EXPECT_THAT(evicted(10min), ElementsAre("starting"));
}

TEST_F(Placement, KeepsOffTheGpuOfAWarmEngineWhileAnotherIsFree) {
  add_gpus(2);
  warm("engine", 1, {"0"});
  waiting("new", 1, 1);
  EXPECT_THAT(placed(), ElementsAre("new1"));
}

TEST_F(Placement, StartsAPodThatNoSwapCouldMakeRamFor) {
  idle("fixed", 8).model.claim.reset();
  waiting("new", 8);
  EXPECT_THAT(placed(3s), ElementsAre("new"));
}

TEST_F(Placement, WakesAnEngineOnItsOwnGpuAndCountsItsRamOnce) {
  add_gpus(2);
  warm("engine", 8, {"1"});
  waiting("model", 6, 1).warm_engine = "engine";
  EXPECT_THAT(placed(), ElementsAre("model1"));
  idle("fixed", 0).holds.gpus = {{"1"}};
  state_.occupants.back().model.claim.reset();
  EXPECT_THAT(evicted(), ElementsAre("engine"));
}

TEST_F(Placement, StopsWarmEnginesForRamAndForTheirShareOfAGpu) {
  add_gpus(1);
  warm("slow", 4, {"0"}).model.start_time = 60s;
  warm("quick", 4, {"0"});
  EXPECT_THAT(evicted(), IsEmpty());
  state_.ram = 7 * gib;
  EXPECT_THAT(evicted(), ElementsAre("quick"));

  state_.ram = 10 * gib;
  waiting("new", 0, 1);
  EXPECT_THAT(placed(), ElementsAre("new0"));
  warm("third", 0, {"0"}).model.start_time = 30s;
  EXPECT_THAT(evicted(), ElementsAre("quick"));
}

TEST(StartCosts, GivesUpALevelThatIsSlowerThanAStartOrKeepsFailing) {
  using enum engines::SleepLevel;
  StartCosts costs{.start = 10s, .sleeps = {{weights_in_ram, {8s, 3s}}}};
  EXPECT_FALSE(costs.is_worthwhile(weights_in_ram));
  EXPECT_TRUE(costs.is_worthwhile(weights_discarded));
  EXPECT_EQ(costs.return_time(), 10s);
  costs.sleeps[weights_discarded] = {1s, 4s};
  EXPECT_EQ(costs.return_time(), 4s);
  costs.sleeps[weights_discarded].failures = 2;
  EXPECT_FALSE(costs.is_worthwhile(weights_discarded));
}

}  // namespace
}  // namespace davit::standalone
