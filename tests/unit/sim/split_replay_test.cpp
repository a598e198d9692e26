#include "sim/scaling.hpp"
#include "support.hpp"

namespace davit::sim {
namespace {

constexpr Profile round_engine{.prefill_tokens_per_second = 1000,
                               .time_per_sequence = 0s,
                               .block_tokens = trace_block_tokens,
                               .transfer_tokens_per_second = 4000};

ReplayResult split_all(const Trace& trace, const Profile& engine) {
  SplitGateways gateways({}, {.threshold = 0}, engine.lease);
  return replay(trace, roles_of(engine, 1, 2, 0s), gateways);
}

TEST(SplitReplay, AFirstTokenWaitsForThePrefillTheTransferAndAStep) {
  const ReplayResult outcome = split_all({.arrivals = {{0s, 1000, 11}}}, round_engine);
  EXPECT_NEAR(outcome.first_token.mean, 1.01 + 0.25 + 0.011, 1e-6);
  EXPECT_NEAR(outcome.token_gap.mean, 0.01, 1e-6);
}

TEST(SplitReplay, ALongPromptStallsAnotherAnswerUnlessItIsSplit) {
  const Trace trace{.arrivals = {{0s, 10, 501}, {500ms, 2000, 1}}};
  Gateways whole({});
  EXPECT_NEAR(replay(trace, std::vector{round_engine}, whole).answers[0].token_gap, 0.014, 1e-5);
  EXPECT_NEAR(split_all(trace, round_engine).answers[0].token_gap, 0.01, 1e-5);
}

TEST(SplitReplay, APromptIsReadAgainIfNoDecoderComesWithinTheLease) {
  std::vector<VariantSpec> roles = roles_of(round_engine, 1, 1, 40s);
  SplitGateways gateways({}, {.is_required = true}, round_engine.lease);
  const auto one_each = [](std::span<const scaling::Variant>, TimePoint) { return scaling::Counts{1, 1}; };
  const ReplayResult outcome = replay({.arrivals = {{0s, 1000, 1}}}, roles, gateways, {one_each});
  EXPECT_EQ(outcome.lapsed_leases, 1);
  EXPECT_NEAR(outcome.first_token.mean, 41 + 1.01, 1e-6);
}

// The counts after ten minutes of one kind of request, from two of each.
scaling::Counts settled_roles(std::uint64_t prompt_tokens, std::uint64_t output_tokens, Duration gap,
                              const Profile& engine = large_engine, routing::SplitPolicy policy = {}) {
  Trace trace;
  for (Duration at{}; at < 10min; at += gap) trace.arrivals.push_back({at, prompt_tokens, output_tokens});
  SplitGateways gateways({}, policy, engine.lease);
  const Autoscaler scaler = make_autoscaler(gateways, {.down_delay = 1min}, 10s);
  scaling::Counts counts;
  std::vector<VariantSpec> roles = roles_of(engine, 2, 4, 10s);
  for (VariantSpec& role : roles) role.max_replicas = 10;
  replay(trace, roles, gateways, {[&](std::span<const scaling::Variant> state, TimePoint now) {
           const scaling::Counts asked = scaler(state, now);
           if (now <= TimePoint(1h + 10min)) counts = asked;
           return asked;
         }});
  return counts;
}

TEST(SplitReplay, TheRatioFollowsTheTraffic) {
  EXPECT_THAT(settled_roles(8000, 150, 200ms), ElementsAre(testing::Ge(3), 1));
  EXPECT_THAT(settled_roles(4000, 3000, 400ms), ElementsAre(1, testing::Ge(3)));
}

// Each second brings 30,000 tokens, which fill under two prefill replicas and three links at each end.
TEST(SplitReplay, BothRolesGrowUntilSlowLinksCarryTheTransfers) {
  Profile engine = large_engine;
  EXPECT_THAT(settled_roles(6000, 20, 200ms, engine, {.threshold = 0}), ElementsAre(3, 1));
  engine.transfer_tokens_per_second = 10'000;
  EXPECT_THAT(settled_roles(6000, 20, 200ms, engine, {.threshold = 0}), testing::Each(testing::AnyOf(4, 5)));
}

}  // namespace
}  // namespace davit::sim
