#include "sim/gateways.hpp"
#include "support.hpp"

namespace davit::sim {
namespace {

using routing::Strategy;

ReplayResult run(const Trace& trace, Strategy strategy, const std::vector<Profile>& fleet) {
  Gateways gateways({.strategy = strategy});
  return replay(trace, fleet, gateways);
}

// Questions of 512 tokens, each after one of some prefixes of 4,096.
Trace questions(std::uint64_t prefixes, Duration gap) {
  Trace trace;
  for (std::uint64_t i = 0; i < 1500; ++i) {
    trace.arrivals.push_back({gap * i, 4608, 20, std::vector(8, 10'000 + (routing::combine(i, 1) % prefixes))});
  }
  return trace;
}

TEST(Replay, OneRequestTakesWhatTheEngineModelSays) {
  const Profile engine{.prefill_tokens_per_second = 1000, .time_per_sequence = 0s, .block_tokens = trace_block_tokens};
  const ReplayResult outcome = run({.arrivals = {{0s, 1000, 11}}}, Strategy::prefix_aware, {engine});
  EXPECT_NEAR(outcome.first_token.mean, 1.01, 1e-6);
  EXPECT_NEAR(outcome.total.p99, 1.11, 1e-6);
}

TEST(Replay, CachesThatFitOnlyTogetherAreUsedTogether) {
  Profile engine = large_engine;
  engine.cache_tokens = 80'000;
  const std::vector fleet(4, engine);
  const Trace trace = questions(40, 100ms);
  EXPECT_LT(run(trace, Strategy::round_robin, fleet).hit_ratio, 0.5);
  EXPECT_GT(run(trace, Strategy::prefix_aware, fleet).hit_ratio, 0.8);
  EXPECT_GT(run(trace, Strategy::kv_aware, fleet).hit_ratio, 0.8);
}

TEST(Replay, OnePopularPrefixSpreadsOverTheFleet) {
  const ReplayResult outcome = run(questions(1, 15ms), Strategy::prefix_aware, std::vector(4, large_engine));
  EXPECT_LT(outcome.first_token.p90, 0.5);
}

TEST(Replay, SlowEnginesAreFoundOutAndSpared) {
  const std::vector fleet{large_engine.faster(2), large_engine.faster(0.1)};
  const Trace trace = questions(1'000'000, 300ms);
  EXPECT_LT(run(trace, Strategy::prefix_aware, fleet).first_token.mean,
            run(trace, Strategy::least_outstanding, fleet).first_token.mean * 0.7);
}

}  // namespace
}  // namespace davit::sim
