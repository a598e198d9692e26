#include "scaling/scaler.hpp"

#include <random>

#include "support.hpp"

namespace davit::scaling {
namespace {

// A model whose requests each take a tenth of a second of a replica, so that one carries 7.5 a second at first.
struct Model {
  explicit Model(std::vector<Variant> given) : variants(std::move(given)), started(variants.size()) {}

  // Returns the highest total that was asked for.
  int run(Duration length, const std::function<Demand()>& demand, bool is_complete = true) {
    int highest = 0;
    for (const TimePoint end = now + length; now < end; now += 1s) {
      scaler.observe(demand(), variants, is_complete, now);
      const Counts counts = scaler.decide(variants, policy, now).counts;
      int total = 0;
      for (size_t i = 0; i < counts.size(); ++i) {
        Variant& variant = variants[i];
        changes += counts[i] == variant.desired ? 0 : 1;
        if (counts[i] > variant.desired) started[i] = now;
        total += variant.desired = counts[i];
        const int placed = std::min(variant.desired, i == 0 ? room : variant.max_replicas);
        variant.blocked = variant.desired - placed;
        if (placed > variant.ready && now - started[i] >= start_time) scaler.note_start(start_time, now);
        variant.ready = now - started[i] >= start_time ? placed : std::min(variant.ready, placed);
      }
      highest = std::max(highest, total);
    }
    return highest;
  }
  int run(Duration length, double rate) {
    return run(length, [&] { return Demand{.requests = rate}; });
  }

  std::vector<Variant> variants;
  std::vector<TimePoint> started;
  Scaler scaler;
  Policy policy;
  Duration start_time = 1min;
  // For the first variant.
  int room = 1000;
  int changes = 0;
  TimePoint now{24h};
};

Variant variant(std::string name, double price, int least, int most, int replicas = 0) {
  return {std::move(name), price, least, most, replicas, replicas};
}

TEST(Scaler, GoesStraightToTheSizeAndCountsReplicasThatAreStarting) {
  Model model({variant("a", 1, 1, 50, 1)});
  model.start_time = 5min;
  EXPECT_EQ(model.run(2min, 6), 1);
  EXPECT_EQ(model.run(4s, 30), 4);
  EXPECT_EQ(model.run(20min, 30), 4);
}

TEST(Scaler, NoiseAtABoundaryChangesNothingAfterSettling) {
  for (const double rate : {21.0, 22.5, 24.0, 27.0}) {
    std::mt19937 random(1);
    const auto noisy = [&] { return Demand{.requests = rate * std::normal_distribution(1.0, 0.05)(random)}; };
    Model model({variant("a", 1, 1, 10, 1)});
    model.run(10min, noisy);
    model.changes = 0;
    model.run(1h, noisy);
    EXPECT_LE(model.changes, 1) << rate;
  }
}

TEST(Scaler, ShrinksOnlyAfterTheDelayAndNeverWhileBlind) {
  Model model({variant("a", 1, 1, 10, 6)});
  model.run(299s, 1);
  model.run(1h, [] { return Demand(); }, false);
  model.run(301s, 1);
  EXPECT_EQ(model.variants[0].desired, 6);
  model.run(3s, 1);
  EXPECT_EQ(model.variants[0].desired, 1);
}

TEST(Scaler, OnlyTheCheapestWakesAndItSleepsOnlyOnceItHasBeenReadyAndIdle) {
  Model model({variant("dear", 5, 0, 4), variant("cheap", 2, 0, 4)});
  model.policy.idle_delay = 2s;
  model.start_time = 10min;
  EXPECT_EQ(model.run(1min, 0), 0);
  model.run(1s, [] { return Demand{.requests = 1, .waiting = 1}; });
  model.run(10min, 0);
  EXPECT_EQ(model.variants[1].ready, 1);
  EXPECT_EQ(model.changes, 1);
  model.run(5s, 0);
  EXPECT_EQ(model.variants[1].desired, 0);
}

TEST(Scaler, DemandSpillsFromAVariantThatCannotBeScheduledAndReturnsWhenItCan) {
  Model model({variant("cheap", 1, 1, 10, 1), variant("dear", 3, 0, 10)});
  model.room = 2;
  model.run(5min, 36);
  EXPECT_THAT((std::array{model.variants[0].ready, model.variants[1].ready}), ElementsAre(2, 3));
  EXPECT_GT(model.variants[0].blocked, 0);
  model.room = 10;
  for (int second = 0; second < 900; ++second) {
    model.run(1s, 36);
    ASSERT_GE(model.variants[0].ready + model.variants[1].ready, 5);
  }
  EXPECT_EQ(model.variants[1].desired, 0);
}

TEST(Scaler, CallersWhoWaitForEachAnswerAreFoundOutByTheirQueue) {
  Model model({variant("a", 1, 1, 50, 4)});
  EXPECT_EQ(model.run(10s, [] { return Demand{.requests = 30, .started = 30, .waiting = 400}; }), 8);
}

TEST(Scaler, ALimitThatWasNotForeseenIsMeasuredFromTheQueue) {
  Model model({variant("a", 1, 1, 50, 1)});
  EXPECT_EQ(model.run(20s, [] { return Demand{.requests = 6, .started = 2, .waiting = 40}; }), 4);
}

TEST(Scaler, ReplicasForABurstThatHasPassedAreCalledOff) {
  Model model({variant("a", 1, 1, 50, 1)});
  model.run(2min, 3);
  EXPECT_GT(model.run(5s, 150), 15);
  model.run(55s, 3);
  EXPECT_LE(model.variants[0].desired, 3);
}

TEST(Scaler, BurstsThatRecurFindReplicasReadyUntilTheyCease) {
  Model model({variant("a", 1, 1, 50, 1)});
  for (int burst = 0; burst < 6; ++burst) {
    model.run(10s, 100);
    model.run(170s, 1);
  }
  EXPECT_THAT(model.variants[0].ready, testing::AllOf(testing::Ge(9), testing::Le(14)));
  model.run(25min, 1);
  EXPECT_EQ(model.variants[0].desired, 1);
}

TEST(BurstHistory, SlowRequestsThatComeOneAtATimeNeedNoReserve) {
  BurstHistory history;
  for (int second = 0; second < 1000; ++second) {
    const double requests = second % 100 == 0 ? 1 : 0;
    history.add({.load = 30 * requests, .planned = 1, .requests = requests}, 20min);
  }
  EXPECT_EQ(history.reserve(2s, 1min), 0);
}

TEST(Scaler, ALastingRiseLeavesNoReserveBehind) {
  Model model({variant("a", 1, 1, 50, 1)});
  model.run(3min, 3);
  model.run(3min, 60);
  model.run(7min, 3);
  EXPECT_EQ(model.variants[0].desired, 1);
}

Variant sleeper(std::string name, double price, int most, double max_concurrent) {
  Variant asleep = variant(std::move(name), price, 0, most);
  asleep.max_concurrent = max_concurrent;
  return asleep;
}

// As between two seconds, when a gateway reports that it holds requests.
Decision hold(Model& model, const Demand& demand) {
  model.scaler.note_activity(model.now);
  model.scaler.note_queue(demand);
  Decision decision = model.scaler.decide(model.variants, model.policy, model.now);
  for (size_t i = 0; i < decision.counts.size(); ++i) model.variants[i].desired = decision.counts[i];
  return decision;
}

TEST(Scaler, HeldRequestsSizeAWakeAtOnceWithinTheMaximum) {
  Model model({sleeper("a", 1, 8, 5)});
  model.policy.up_delay = 10min;
  EXPECT_THAT(hold(model, {.waiting = 1}).counts, ElementsAre(1));
  const Decision decision = hold(model, {.waiting = 25});
  EXPECT_THAT(decision.counts, ElementsAre(5));
  EXPECT_THAT(decision.explanation, testing::HasSubstr("25 waiting requests need 5 of a"));
  EXPECT_THAT(hold(model, {.waiting = 500}).counts, ElementsAre(8));
}

TEST(Scaler, AWakeTakesTheCheapestPlacesAndSpillsFromAVariantThatIsFullOrBlocked) {
  Model model({sleeper("small", 1, 10, 2), sleeper("large", 2, 2, 10)});
  EXPECT_THAT(hold(model, {.waiting = 24}).counts, ElementsAre(2, 2));
  model.variants[1].blocked = 1;
  EXPECT_THAT(hold(model, {.waiting = 24}).counts, ElementsAre(7, 2));
}

TEST(Scaler, RequestsHeldForOneEndpointSizeItAlone) {
  Model model({sleeper("cheap", 1, 10, 5), sleeper("named", 2, 10, 5)});
  model.variants[1].held = 11;
  const Demand demand{.waiting = 61, .endpoints = {{"named", 11}, {"not autoscaled", 50}}};
  EXPECT_THAT(hold(model, demand).counts, ElementsAre(0, 3));
}

TEST(Scaler, WithNoStatedLimitAWakeGoesByWhatTheEngineRanBefore) {
  Model model({sleeper("a", 1, 10, 0)});
  EXPECT_THAT(hold(model, {.waiting = 25}).counts, ElementsAre(1));
  model.variants[0].pods = {"pod"};
  model.run(1s, [] { return Demand{.running = 4, .replicas = {{.name = "pod", .max_running = 4}}}; });

  Model later({sleeper("a", 1, 10, 0)});
  later.scaler = Scaler(model.scaler.learned());
  EXPECT_THAT(hold(later, {.waiting = 25}).counts, ElementsAre(7));
}

TEST(Scaler, WhatAnEngineRanBeforeStandsUntilOneIsSeenToRunMore) {
  Model model({sleeper("a", 1, 10, 0)});
  model.scaler = Scaler({.max_running = {{"a", 4}}});
  model.variants[0].pods = {"old", "fresh"};
  const auto learned_from = [&](const std::vector<ReplicaDemand>& replicas) {
    model.run(1s, [&] { return Demand{.running = 1, .replicas = replicas}; });
    return model.scaler.learned().max_running.at("a");
  };
  const ReplicaDemand fresh{.name = "fresh", .max_running = default_max_running};
  EXPECT_EQ(learned_from({fresh}), 4);
  EXPECT_EQ(learned_from({fresh, {.name = "old", .max_running = 3}}), 3);
  model.variants[0].engines = {{.running = 9}};
  EXPECT_EQ(learned_from({fresh}), 9);
}

TEST(Scaler, AtEqualPricesTheFasterVariantWakes) {
  for (const auto& [price, woken] : {std::pair{1.0, Counts{0, 1}}, {1.01, Counts{1, 0}}}) {
    Model model({sleeper("slow", 1, 4, 10), sleeper("fast", price, 4, 5)});
    model.scaler = Scaler({.speeds = {{"slow", 0.9}, {"fast", 1.1}}});
    EXPECT_EQ(hold(model, {.waiting = 1}).counts, woken) << price;
  }
}

TEST(Scaler, AWakeGoesOnAskingForReplicasThatWaitForNodes) {
  Model model({sleeper("a", 1, 10, 5)});
  model.room = 1;
  model.start_time = 10s;
  model.policy.down_delay = 5s;
  model.run(11s, [] { return Demand{.waiting = 25}; });
  model.changes = 0;
  model.run(1min, [] { return Demand{.running = 5, .waiting = 20, .replicas = {{.name = "pod"}}}; });
  EXPECT_EQ(model.variants[0].blocked, 4);
  EXPECT_EQ(model.changes, 0);
}

TEST(Scaler, AWakeWhoseCallersLeaveIsCalledOffUnlessAGatewayWasSilent) {
  for (const bool is_heard : {true, false}) {
    Model model({sleeper("a", 1, 10, 5)});
    EXPECT_THAT(hold(model, {.waiting = 25}).counts, ElementsAre(5));
    model.started = {model.now};
    model.run(1s, [] { return Demand{.requests = 25, .waiting = 25}; }, is_heard);
    model.run(10s, 0);
    EXPECT_EQ(model.variants[0].desired, is_heard ? 1 : 5);
  }
}

TEST(Scaler, TheRestOfAWakeIsCalledOffOnlyOnceNothingWaits) {
  Model model({sleeper("a", 1, 10, 5)});
  model.start_time = 1h;
  model.run(10s, [] { return Demand{.waiting = 25}; });
  const auto serve = [&](int ready, double waiting) {
    model.variants[0].ready = ready;
    return hold(model, {.running = 5.0 * ready, .waiting = waiting, .replicas = {{.name = "pod"}}}).counts;
  };
  EXPECT_THAT(serve(1, 20), ElementsAre(5));
  EXPECT_THAT(serve(3, 1), ElementsAre(5));
  serve(3, 0);
  EXPECT_THAT(serve(3, 0), ElementsAre(3));
}

TEST(Scaler, LateAnswersLowerWhatAReplicaIsThoughtToCarry) {
  Model model({variant("a", 1, 1, 50, 4)});
  model.run(20min,
            [&] { return Demand{.requests = 29, .started = 29, .late = model.variants[0].ready < 5 ? 10.0 : 0}; });
  EXPECT_EQ(model.variants[0].desired, 5);
  EXPECT_LT(model.scaler.learned().utilisation, 0.725);
}

}  // namespace
}  // namespace davit::scaling
