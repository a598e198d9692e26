#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

// Each would read the 8,000 tokens in half a second.
struct Splitting : testing::Test {
  SplitPolicy policy;
  std::optional<Quote> prefill =
      Quote{.uncached_tokens = 8000, .seconds_per_prefill_token = 6e-5, .step_seconds = 0.01};
  std::optional<Quote> decode = Quote{.uncached_tokens = 8000,
                                      .seconds_per_prefill_token = 6e-5,
                                      .has_measured_prefill = true,
                                      .seconds_per_transferred_token = 1e-5,
                                      .streams = 30,
                                      .step_seconds = 0.02,
                                      .output_tokens = 300};

  [[nodiscard]] std::string decision(double tokens = 8000) const {
    const SplitDecision decided = decide_split(policy, tokens, decode, prefill);
    return fmt::format("{} {}", decided.is_split ? "split" : "whole", decided.reason);
  }
};

TEST_F(Splitting, SparesOtherAnswersAStall) { EXPECT_EQ(decision(), "split avoids_stall"); }

TEST_F(Splitting, GainsNothingOnAnIdleDecoder) {
  decode->streams = 0;
  EXPECT_EQ(decision(), "whole no_gain");
  decode->wait_seconds = 1;
  EXPECT_EQ(decision(), "split sooner");
  decode->passed_seconds = 1;
  EXPECT_EQ(decision(), "whole no_gain");
}

TEST_F(Splitting, LeavesAPromptWithTheDecoderThatHasIt) {
  decode->uncached_tokens = 100;
  EXPECT_EQ(decision(), "whole cached");
}

TEST_F(Splitting, WaitsLongerForPrefillAsTheTokenGapsNearTheirTarget) {
  prefill->wait_seconds = 1.5;
  EXPECT_EQ(decision(), "whole prefill_busy");
  decode->token_gap_seconds = 0.045;
  EXPECT_EQ(decision(), "split avoids_stall");
}

TEST_F(Splitting, StopsOverASlowLink) {
  decode->seconds_per_transferred_token = 3e-4;
  EXPECT_EQ(decision(), "whole slow_transfer");
}

TEST_F(Splitting, StopsWhileOtherTransfersFillTheLink) {
  decode->transfers_ahead = 240'000;
  EXPECT_EQ(decision(), "whole slow_transfer");
}

TEST_F(Splitting, ObeysAThresholdWhateverItCosts) {
  policy.threshold = 8000;
  prefill->wait_seconds = 100;
  EXPECT_EQ(decision(8000), "split threshold");
  EXPECT_EQ(decision(7999), "whole under_threshold");
  prefill.reset();
  EXPECT_EQ(decision(8000), "whole no_prefill");
  policy.is_required = true;
  EXPECT_EQ(decision(1), "split required");
}

Request prefilled(const std::string& name, Prefill prefill = Prefill::done) {
  Request request = prompt(name, 8000);
  request.prefill = prefill;
  return request;
}

TEST(Decoders, LearnTheTransferRateAndNotAPrefillRateFromSplitRequests) {
  Fleet fleet({.strategy = Strategy::prefix_aware}, 1);
  const Quote before = *fleet.router.quote(prompt("new"), fleet.now);
  for (int i = 0; i < 100; ++i) {
    Fleet::Sent& sent = fleet.send(prefilled(std::to_string(i)));
    EXPECT_EQ(fleet.router.quote(prompt("new"), fleet.now)->wait_seconds, 0);
    fleet.now += 2s;
    fleet.finish(sent);
  }
  const Quote after = *fleet.router.quote(prompt("new"), fleet.now);
  EXPECT_NEAR(after.seconds_per_transferred_token, 2.0 / 8000, 0.2 / 8000);
  EXPECT_EQ(after.seconds_per_prefill_token, before.seconds_per_prefill_token);
}

TEST(Decoders, DoNotMistakeAQueueOfTransfersForASlowLink) {
  Fleet fleet({}, 1);
  for (int burst = 0; burst < 30; ++burst) {
    std::vector<Fleet::Sent*> sent;
    for (int i = 0; i < 5; ++i) sent.push_back(&fleet.send(prefilled(fmt::format("{} {}", burst, i))));
    EXPECT_EQ(fleet.router.quote(prompt("new"), fleet.now)->transfers_ahead, 5 * 8000);
    for (Fleet::Sent* each : sent) {
      fleet.now += 1s;
      fleet.finish(*each);
    }
  }
  const Quote quote = *fleet.router.quote(prompt("new"), fleet.now);
  EXPECT_EQ(quote.transfers_ahead, 0);
  EXPECT_NEAR(quote.seconds_per_transferred_token, 1.0 / 8000, 0.1 / 8000);
}

TEST(Decoders, TakeAnOverdueTransferForAWaitOnlyIfTheEngineMayLackRoom) {
  Fleet fleet({}, 1);
  const auto waiting = [&](double running, double cache_usage) {
    fleet.router.observe(fleet.replicas[0], LoadReport{running, 1, cache_usage}, fleet.now);
    return fleet.replicas[0].report->waiting;
  };
  fleet.send(prefilled("a"));
  EXPECT_EQ(waiting(8, 0.95), 0);
  fleet.now += 5s;
  EXPECT_EQ(waiting(8, 0.1), 1);
  EXPECT_EQ(waiting(4, 0.95), 1);
  EXPECT_EQ(waiting(4, 0.1), 0);
}

TEST(Decoders, TellTheTimeOfTransfersOnlyOnceItIsMeasured) {
  Fleet fleet({}, 1);
  const auto split_one_of_two = [&] {
    fleet.ask(prompt("whole", 10));
    Fleet::Sent& sent = fleet.send(prefilled(std::to_string(fleet.router.stats().requests)));
    fleet.now += 2s;
    fleet.finish(sent);
  };
  split_one_of_two();
  EXPECT_EQ(fleet.router.transfer_times().of_split, 0);
  for (int i = 0; i < 100; ++i) split_one_of_two();
  EXPECT_NEAR(fleet.router.transfer_times().of_split, 2, 0.25);
  EXPECT_NEAR(fleet.router.transfer_times().of_any, 1, 0.15);
}

TEST(Decoders, ComeToDoubtASlowLinkWhileNothingIsSplit) {
  Fleet fleet({}, 1);
  const auto per_token = [&] { return fleet.router.quote(prompt("new"), fleet.now)->seconds_per_transferred_token; };
  Fleet::Sent& slow = fleet.send(prefilled("a"));
  fleet.now += 20s;
  fleet.finish(slow);
  EXPECT_NEAR(per_token() / first_guess_of_transfer, 2, 0.3);
  for (int i = 0; i < 1000; ++i) fleet.ask(prompt("b", 10));
  EXPECT_NEAR(per_token() / first_guess_of_transfer, 1, 0.15);
}

TEST(Decoders, QuoteHowMuchOfTheirQueueARequestWouldPass) {
  Fleet fleet({.strategy = Strategy::prefix_aware}, 1);
  fleet.router.observe(fleet.replicas[0], LoadReport(), fleet.now);
  for (const std::string name : {"a", "b"}) fleet.send(prompt(name, 10'000));
  const auto passed = [&](const Request& request) { return fleet.router.quote(request, fleet.now)->passed_seconds; };
  EXPECT_NEAR(passed(prompt("short", 100)), 1, 0.05);
  Request longer = prompt("longer", 20'000);
  EXPECT_EQ(passed(longer), 0);
  longer.priority = 1;
  EXPECT_NEAR(passed(longer), 1, 0.05);
}

TEST(Decoders, TakeAFinishedPrefillWhileOtherPromptsWait) {
  Fleet fleet({.strategy = Strategy::prefix_aware}, 1);
  fleet.router.observe(fleet.replicas[0], LoadReport(), fleet.now);
  fleet.send(prompt("a", 50'000));
  EXPECT_EQ(fleet.place_of(fleet.send(prompt("b", 50'000))), -1);
  EXPECT_EQ(fleet.place_of(fleet.send(prefilled("c"))), 0);
}

TEST(Decoders, AreNotThoughtStalledWhileTheyWaitForPrefill) {
  for (const Prefill prefill : {Prefill::pending, Prefill::done}) {
    Fleet fleet({}, 1);
    fleet.send(prefilled("a", prefill));
    for (int i = 0; i < 600; ++i) fleet.router.check_progress(fleet.replicas[0], false, fleet.now += 500ms);
    EXPECT_EQ(fleet.replicas[0].stall.is_stalled(), prefill == Prefill::done);
  }
}

TEST(Decoders, OfAnotherRevisionAreNeitherQuotedNorChosen) {
  Fleet fleet({}, 2);
  fleet.replicas[0].revision = 1;
  fleet.replicas[1].revision = 2;
  Request request = prefilled("a");
  request.revision = 2;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(fleet.place_of(fleet.send(request)), 1);
  request.revision = 3;
  EXPECT_FALSE(fleet.router.quote(request, fleet.now));
  EXPECT_EQ(fleet.place_of(fleet.send(request)), -1);
}

TEST(Decoders, CountAnAnswerWithLongGapsAsLate) {
  Fleet fleet({.token_gap_target = 50ms}, 1);
  for (const Duration gap : {40ms, 60ms}) {
    Fleet::Sent& sent = fleet.send(prefilled("a"));
    fleet.router.note_first_byte(sent, HealthSignal::success, fleet.now);
    fleet.router.leave(sent, HealthSignal::unknown, Usage{.output_tokens = 101}, fleet.now += 100 * gap);
    EXPECT_EQ(fleet.router.stats().late, gap > 50ms ? 1 : 0);
  }
}

}  // namespace
}  // namespace davit::routing
