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

}  // namespace
}  // namespace davit::sim
