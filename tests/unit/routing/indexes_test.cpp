#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

std::vector<std::uint64_t> blocks_of(const std::string& name, size_t tokens) {
  return prompt(name, tokens).prompt.blocks();
}

TEST(Fingerprint, MeasuresAMatchToWithinAFifthOrAKilotoken) {
  for (size_t tokens = 512; tokens < 250'000; tokens += tokens / 7) {
    const size_t size = tokens * bytes_per_token;
    EXPECT_LE(size - bytes_in(blocks_of("a", tokens).size()), std::min(size / 5, max_block_bytes)) << size;
  }
}

TEST(PrefixIndex, ForgetsWhatWasLeastRecentlyUsed) {
  PrefixIndex index;
  index.set_capacity(64'000);
  index.insert(blocks_of("dropped", 256));
  for (int i = 0; i < 50'000; ++i) {
    index.insert(blocks_of(std::to_string(i), 70));
    if (i % 100 == 0) index.insert(blocks_of("kept", 256));
  }
  EXPECT_EQ(index.match(blocks_of("kept", 256)), 4);
  EXPECT_EQ(index.match(blocks_of("dropped", 256)), 0);
}

TEST(PrefixIndex, NoGuessChangesTheAnswer) {
  const std::vector<std::uint64_t> blocks = blocks_of("a", 3000);
  for (size_t held = 0; held <= blocks.size(); ++held) {
    PrefixIndex index;
    index.insert(std::span(blocks).first(held));
    for (size_t guess = 0; guess <= blocks.size(); ++guess) ASSERT_EQ(index.match(blocks, guess), held) << guess;
  }
}

TEST(KvBlockIndex, ABlockGoesWithItsLastCopyAndAnOrphanMakesTheRecordIncomplete) {
  using Numbers = std::vector<std::uint64_t>;
  Numbers chain{10, 20, 30};
  KvBlockIndex::chain_in_place(chain);
  KvBlockIndex held;
  held.forget(true);
  held.store(Numbers{1, 2}, Numbers{10, 20}, std::nullopt);
  held.store(Numbers{3}, Numbers{30}, 2);
  held.store(Numbers{3}, {}, 2);
  held.remove(Numbers{3, 99});
  EXPECT_EQ(held.match(chain), 3);
  held.remove(Numbers{3});
  EXPECT_EQ(held.match(chain), 2);
  EXPECT_TRUE(held.is_complete());
  held.store(Numbers{5}, Numbers{30}, 4);
  EXPECT_EQ(held.match(chain), 2);
  EXPECT_FALSE(held.is_complete());
}

}  // namespace
}  // namespace davit::routing
