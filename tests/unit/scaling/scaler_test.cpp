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

TEST(Scaler, LateAnswersLowerWhatAReplicaIsThoughtToCarry) {
  Model model({variant("a", 1, 1, 50, 4)});
  model.run(20min,
            [&] { return Demand{.requests = 29, .started = 29, .late = model.variants[0].ready < 5 ? 10.0 : 0}; });
  EXPECT_EQ(model.variants[0].desired, 5);
  EXPECT_LT(model.scaler.learned().utilisation, 0.725);
}

}  // namespace
}  // namespace davit::scaling
