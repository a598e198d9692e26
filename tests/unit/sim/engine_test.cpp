#include "sim/engine.hpp"

#include "support.hpp"

namespace davit::sim {
namespace {

TEST(Engine, BatchesUpToItsLimitAndAdmitsTheRestAsJobsEnd) {
  Engine engine({.max_batch = 2});
  for (const std::uint64_t id : {1, 2, 3}) engine.submit({.id = id, .prompt_tokens = 1, .output_tokens = id});
  std::vector<size_t> batches;
  while (!engine.idle()) batches.push_back(engine.step().tokens.size());
  EXPECT_THAT(batches, ElementsAre(2, 2, 1, 1));
}

TEST(Engine, PrefillsOnlyWhatItsCacheLacks) {
  Engine engine({.prefill_tokens_per_second = 64, .step_time = 0s, .time_per_sequence = 0s, .cache_tokens = 192});
  const auto prefill_time = [&](const std::vector<std::uint64_t>& blocks) {
    engine.submit({.blocks = blocks, .prompt_tokens = 64 * blocks.size()});
    return engine.step().took;
  };
  EXPECT_EQ(prefill_time({1, 2}), 2s);
  EXPECT_EQ(prefill_time({1, 2, 3}), 1s);
  EXPECT_EQ(prefill_time({7, 8}), 2s);
  EXPECT_EQ(prefill_time({1, 2, 3}), 2s);
}

TEST(Engine, StallsAStreamWhileItPrefillsALongPromptButNotWhenItIsSentTheCache) {
  const auto longest_gap = [](Part part) {
    Engine engine({.prefill_tokens_per_second = 20'000, .step_time = 10ms, .time_per_sequence = 0s});
    engine.submit({.id = 1, .prompt_tokens = 1, .output_tokens = 10});
    engine.step();
    engine.submit({.id = 2, .prompt_tokens = 8000, .part = part});
    Duration longest{};
    while (!engine.idle()) longest = std::max(longest, engine.step().took);
    return std::chrono::round<std::chrono::milliseconds>(longest);
  };
  // A step, and a chunk of 2,048 tokens.
  EXPECT_EQ(longest_gap(Part::whole), 112ms);
  EXPECT_EQ(longest_gap(Part::decode), 10ms);
}

TEST(Engine, KeepsAFinishedPrefillsRoomFromOthersUntilItIsCancelled) {
  Engine engine({.cache_tokens = 1000});
  engine.submit({.id = 1, .prompt_tokens = 600, .part = Part::prefill});
  engine.submit({.id = 2, .prompt_tokens = 600, .part = Part::prefill});
  while (!engine.idle()) engine.step();
  EXPECT_EQ(engine.waiting(), 1);
  EXPECT_EQ(engine.cache_usage(), 0.6);
  engine.cancel(1);
  EXPECT_THAT(engine.step().tokens, ElementsAre(testing::Field(&Token::job, 2)));
}

}  // namespace
}  // namespace davit::sim
