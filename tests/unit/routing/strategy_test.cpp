#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

constexpr Router::Options prefix_aware{.strategy = Strategy::prefix_aware};

TEST(PrefixAware, PrefersTheCacheUntilItsQueueCostsMore) {
  Fleet fleet(prefix_aware, 2);
  const auto warm = fleet.ask(prompt("a"));
  EXPECT_EQ(fleet.place_of(fleet.send(prompt("a", 30'000))), warm);
  EXPECT_NE(fleet.ask(prompt("a")), warm);
  fleet.router.note_first_byte(fleet.requests[1], HealthSignal::success, fleet.now);
  EXPECT_EQ(fleet.ask(prompt("a", 20'000)), warm);
}

TEST(PrefixAware, GatewaysThatAreCutOffAgreeOnANewPrefixAndSpreadThoseAfterACommonStart) {
  Fleet one({Strategy::prefix_aware, {1, 2}}, 4);
  Fleet other({Strategy::prefix_aware, {1, 2}}, 4);
  const std::string common(2048, 's');
  for (Fleet* fleet : {&one, &other}) {
    for (Replica& replica : fleet->replicas) replica.prefixes.insert(prompt(common, 512).prompt.blocks());
  }
  std::array<int, 4> counts{};
  for (int i = 0; i < 200; ++i) {
    const Request request = prompt(common + std::to_string(i));
    const auto place = one.ask(request);
    ASSERT_EQ(other.ask(request), place) << i;
    ++counts.at(place);
  }
  EXPECT_GT(std::ranges::min(counts), 30);
}

TEST(PrefixAware, LearnsEachReplicasPaceFromOrdersOfMagnitudeAway) {
  Fleet fleet(prefix_aware, 1);
  for (int i = 0; i < 40; ++i) {
    const size_t tokens = 500 + (100 * (i % 7));
    Fleet::Sent& sent = fleet.send(prompt(std::to_string(i), tokens));
    fleet.router.note_first_byte(sent, HealthSignal::success, fleet.now += 5ms * tokens + 100ms);
    fleet.router.leave(sent, HealthSignal::unknown, Usage{.output_tokens = 50}, fleet.now += 50 * 100ms);
  }
  EXPECT_NEAR(fleet.replicas[0].latency.seconds_per_prefill_token(), 0.005, 0.0005);
  EXPECT_NEAR(fleet.replicas[0].latency.seconds_per_step(800), 0.1, 0.01);
}

// A CPU: 200 prompt tokens a second, and 15 of output.
Duration prefill_on_cpu(double tokens) { return from_seconds(tokens / 200) + 100ms; }
Duration decoding_on_cpu(double tokens) { return from_seconds(tokens / 15); }

void serve_on_cpu(Fleet& fleet, Fleet::Sent& sent, double output_tokens) {
  fleet.now += prefill_on_cpu(sent.booking.uncached);
  if (sent.facts.streamed) fleet.router.note_first_byte(sent, HealthSignal::success, fleet.now);
  fleet.now += decoding_on_cpu(output_tokens);
  if (!sent.facts.streamed) fleet.router.note_first_byte(sent, HealthSignal::success, fleet.now);
  fleet.router.leave(sent, HealthSignal::unknown, Usage{.output_tokens = output_tokens}, fleet.now);
}

TEST(PrefixAware, LearnsThePrefillRateFromAFewAnswersWhetherOrNotTheyAreStreamed) {
  for (const int streamed_every : {1, 2, 100}) {
    Fleet fleet(prefix_aware, 2);
    for (int i = 1; i <= 12; ++i) {
      Request request = prompt(std::to_string(i), 100 + (150 * (i % 5)));
      request.streamed = i % streamed_every == 0;
      serve_on_cpu(fleet, fleet.send(request), 10 + (20 * (i % 3)));
    }
    for (const Replica& replica : fleet.replicas) {
      EXPECT_NEAR(1 / replica.latency.seconds_per_prefill_token(), 200, 40) << streamed_every;
    }
  }
}

TEST(PrefixAware, ANewReplicaGetsWorkThoughItLacksTheSystemPrompt) {
  for (const size_t common_bytes : {0, 1024}) {
    Fleet fleet(prefix_aware, 2);
    const auto question = [&](int i) { return prompt(std::string(common_bytes, 's') + std::to_string(i), 600); };
    fleet.router.update(prefix_aware, {fleet.replicas.data()}, fleet.now);
    for (int i = 0; i < 12; ++i) serve_on_cpu(fleet, fleet.send(question(i)), 30);

    fleet.router.update(prefix_aware, {fleet.replicas.data(), &fleet.replicas[1]}, fleet.now);
    std::ptrdiff_t on_new = 0;
    for (int i = 12; i < 36; ++i) {
      Fleet::Sent& sent = fleet.send(question(i));
      on_new += fleet.place_of(sent);
      serve_on_cpu(fleet, sent, 30);
    }
    EXPECT_NEAR(on_new, 12, 6) << common_bytes;
  }
}

TEST(PrefixAware, ARepeatGoesToItsIdleHolderHoweverTimesScatter) {
  Fleet fleet(prefix_aware, 2);
  for (std::uint64_t i = 0; i < 100; ++i) {
    const Request request = prompt(std::to_string(i), 400);
    std::array<std::ptrdiff_t, 2> places{};
    for (std::ptrdiff_t& place : places) {
      Fleet::Sent& sent = fleet.send(request);
      place = fleet.place_of(sent);
      fleet.now += 100ms * static_cast<int>(combine(i, fleet.requests.size()) % 20);
      serve_on_cpu(fleet, sent, 16);
    }
    EXPECT_EQ(places[0], places[1]) << i;
  }
}

TEST(PrefixAware, APromptThatIsAnsweredSoonerThanExpectedLeavesNoBacklog) {
  Fleet fleet(prefix_aware, 3);
  const auto ask = [&](Request request) {
    request.streamed = false;
    Fleet::Sent& sent = fleet.send(std::move(request));
    const auto place = fleet.place_of(sent);
    fleet.now += 20ms;
    fleet.finish(sent);
    return place;
  };
  for (int i = 0; i < 3; ++i) ask(prompt(std::to_string(i), 3));

  const auto holder = ask(prompt("a", 2250));
  EXPECT_EQ(fleet.replicas[holder].prefill_left(fleet.now), 0);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(ask(prompt("a", 2250)), holder) << i;
}

TEST(PrefixAware, AnAnswerOrALeavingCallerTakesOnlyItsOwnPromptFromTheBacklog) {
  Fleet fleet(prefix_aware, 1);
  const auto send = [&](size_t tokens) -> Fleet::Sent& {
    Request request = prompt(std::to_string(tokens), tokens);
    request.streamed = false;
    return fleet.send(std::move(request));
  };
  Fleet::Sent& answered = send(4000);
  Fleet::Sent& abandoned = send(2000);
  send(1000);
  fleet.finish(answered);
  EXPECT_EQ(fleet.replicas[0].prefill_left(fleet.now), 3000);
  fleet.router.leave(abandoned, HealthSignal::unknown, std::nullopt, fleet.now);
  EXPECT_EQ(fleet.replicas[0].prefill_left(fleet.now), 1000);
}

TEST(PrefixAware, OneSlowStartDoesNotSidelineAReplica) {
  Fleet fleet(prefix_aware, 2);
  std::array<int, 2> counts{};
  for (int i = 0; i < 1000; ++i) {
    Fleet::Sent& sent = fleet.send(prompt(std::to_string(i)));
    if (i >= 800) ++counts.at(fleet.place_of(sent));
    fleet.now += i == 20 ? 1min : 50ms + 1ms * (i % 7);
    fleet.finish(sent);
  }
  EXPECT_GT(std::ranges::min(counts), 70);
}

TEST(PrefixAware, LearnsACachesSizeFromTheHitsThatAnswersReport) {
  Fleet fleet(prefix_aware, 1);
  std::deque<std::uint64_t> cache;
  for (std::uint64_t i = 0; i < 600; ++i) {
    const std::uint64_t name = combine(i, 0) % 60;
    const bool hit = std::erase(cache, name) > 0;
    cache.push_front(name);
    cache.resize(std::min<size_t>(cache.size(), 20));
    fleet.finish(fleet.send(prompt(std::to_string(name), 2048)), {2048, hit ? 2048 : 0});
  }
  EXPECT_NEAR(fleet.replicas[0].prefixes.capacity(), 20 * 2048, 20'000);
}

TEST(PrefixAware, AReplicaThatCannotBeReadIsNotTakenForIdle) {
  for (const Strategy strategy : {Strategy::prefix_aware, Strategy::least_outstanding}) {
    Fleet fleet({.strategy = strategy}, 2);
    fleet.router.observe(fleet.replicas[0], LoadReport{.running = 30}, fleet.now);
    fleet.router.observe(fleet.replicas[1], LoadReport{.running = 5}, fleet.now);
    fleet.router.observe(fleet.replicas[0], std::nullopt, fleet.now);
    for (int i = 0; i < 8; ++i) EXPECT_EQ(fleet.ask(prompt(std::to_string(i))), 1);
  }
}

// How a burst of 40 short prompts falls on two replicas, of which the first has one request waiting. The engines are
// read twice meanwhile, and answer none.
std::array<std::uint32_t, 2> spread_of_burst(Fleet& fleet, bool streamed) {
  for (int i = 0; i < 40; ++i) {
    for (int readings = i == 0 ? 2 : 1; i % 16 == 0 && readings > 0; --readings) {
      fleet.router.observe(fleet.replicas[0], LoadReport{.waiting = 1}, fleet.now);
      fleet.router.observe(fleet.replicas[1], LoadReport(), fleet.now);
    }
    Request request = prompt(fmt::format("burst {}", i), 20);
    request.streamed = streamed;
    fleet.send(std::move(request));
    fleet.now += 1ms;
  }
  return {fleet.replicas[0].in_flight, fleet.replicas[1].in_flight};
}

TEST(Burst, SpreadsThoughOneFreshReplicaReportsAWaitingRequest) {
  for (const Strategy strategy : {Strategy::prefix_aware, Strategy::least_outstanding, Strategy::round_robin}) {
    for (const bool streamed : {false, true}) {
      Fleet fleet({.strategy = strategy}, 2);
      EXPECT_THAT(spread_of_burst(fleet, streamed), testing::Each(testing::Ge(17))) << int{streamed};
    }
  }
}

TEST(Burst, SpreadsWhateverHasBeenLearned) {
  for (const Duration usual : {Duration(1ms), Duration(1s), Duration(20s)}) {
    for (const double slowness : {0.6, 1.0, 1.6}) {
      Fleet fleet(prefix_aware, 2);
      for (int i = 0; i < 60; ++i) {
        const std::uint64_t only = fleet.replicas[i % 2].id;
        Fleet::Sent& sent = fleet.send({.tokens = 20, .subset = {&only, 1}});
        fleet.now += from_seconds(to_seconds(usual) * (i % 2 == 0 ? slowness : 1));
        fleet.finish(sent, {.output_tokens = 30});
      }
      EXPECT_THAT(spread_of_burst(fleet, false), testing::Each(testing::Ge(11)))
          << to_seconds(usual) << ' ' << slowness;
    }
  }
}

TEST(Burst, DoesNotAllWaitForAFullReplicaThatHasFewerRequests) {
  Fleet fleet(prefix_aware, 2);
  for (int i = 0; i < 2; ++i) {
    fleet.router.observe(fleet.replicas[0], LoadReport{.running = 2, .waiting = 2}, fleet.now);
    fleet.router.observe(fleet.replicas[1], LoadReport{.running = 12}, fleet.now);
  }
  const std::uint64_t full = fleet.replicas[0].id;
  fleet.send({.subset = {&full, 1}});
  for (int i = 0; i < 20; ++i) fleet.send({.tokens = 20});
  EXPECT_GE(fleet.replicas[1].in_flight, 10);
}

TEST(ForeignLoad, IsAvoidedHoweverFastTheEnginesAreAndAfterThePageBreaks) {
  for (const Duration answer_time : {Duration(10us), Duration(1ms), Duration(1s)}) {
    Fleet fleet(prefix_aware, 2);
    for (int i = 0; i < 8; ++i) {
      Fleet::Sent& sent = fleet.send({.tokens = 250});
      fleet.now += answer_time;
      fleet.finish(sent, {.output_tokens = 1});
    }
    for (const auto& reading : {std::optional(LoadReport{.running = 10}), std::optional<LoadReport>()}) {
      fleet.router.observe(fleet.replicas[0], reading, fleet.now);
      fleet.router.observe(fleet.replicas[1], LoadReport{}, fleet.now);
      for (int i = 0; i < 10; ++i) {
        EXPECT_EQ(fleet.ask(prompt(fmt::format("{} {}", i, reading.has_value()), 250)), 1) << to_seconds(answer_time);
      }
    }
  }
}

TEST(Adapters, GoWhereTheyAreListedAndThenWhereTheyAreLoaded) {
  for (const Strategy strategy : {Strategy::prefix_aware, Strategy::least_outstanding}) {
    Fleet fleet({.strategy = strategy}, 4);
    for (size_t i = 0; i < 4; ++i) {
      fleet.replicas[i].models = i == 0 ? Strings{"base"} : Strings{"base", "sql"};
      if (i > 0) fleet.replicas[i].adapters = {"sql"};
      const Strings active = i == 2 ? Strings{"sql"} : Strings(i / 2, "other");
      fleet.router.observe(fleet.replicas[i], LoadReport{.active_adapters = active, .max_adapters = 1}, fleet.now);
    }
    EXPECT_EQ(fleet.ask({.model = "sql"}), 2);
    EXPECT_EQ(fleet.ask({.model = "sql", .avoid = &fleet.replicas[2]}), 1);
  }
}

TEST(Session, ALostReplicaMovesOnlyItsOwnSessions) {
  Fleet four({.strategy = Strategy::session}, 4);
  Fleet three({.strategy = Strategy::session}, 3);
  int moved = 0;
  for (std::uint64_t session = 1; session <= 400; ++session) {
    const auto before = four.ask({.session = session});
    moved += before == 3 ? 1 : 0;
    EXPECT_TRUE(before == 3 || three.ask({.session = session}) == before);
  }
  EXPECT_NEAR(moved, 100, 30);
}

TEST(Session, OneBusySessionSpillsOverAtABoundedLoad) {
  Fleet fleet({.strategy = Strategy::session}, 4);
  for (int i = 0; i < 100; ++i) fleet.send({.session = 7});
  EXPECT_EQ(fleet.requests[2].choice.reason, "session");
  EXPECT_LE(std::ranges::max_element(fleet.replicas, {}, &Replica::in_flight)->in_flight, 34);
}

}  // namespace
}  // namespace davit::routing
