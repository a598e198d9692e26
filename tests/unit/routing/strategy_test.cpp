#include "routing/strategy.hpp"

#include "routing/health.hpp"
#include "support.hpp"

namespace davit::routing {
namespace {

Fingerprint prompt_of(const std::string& text) {
  Fingerprint fingerprint;
  fingerprint.set_prompt(text);
  return fingerprint;
}

size_t choice(const Load& first, const Load& second, const Fingerprint& prompt) {
  return choose(Strategy::prefix_aware, std::array{&first, &second}, prompt).index;
}

TEST(PrefixAware, PrefersTheCacheUntilItsQueueCostsMore) {
  const Load cold{.id = 1};
  Load warm{.id = 2, .in_flight = 2};
  const Fingerprint prompt = prompt_of(std::string(8000, 'a'));
  warm.prefixes.insert(prompt.blocks());
  EXPECT_EQ(choice(cold, warm, prompt), 1);
  warm.prefill_tokens = 20'000;
  EXPECT_EQ(choice(cold, warm, prompt), 0);
}

TEST(PrefixAware, SpreadsNewPrefixesWhateverTheOrderOfTheReplicas) {
  const Load one{.id = 1};
  const Load two{.id = 2};
  size_t to_second = 0;
  for (int i = 0; i < 200; ++i) {
    const Fingerprint prompt = prompt_of(fmt::format("{:300}", i % 7) + "x");
    EXPECT_NE(choice(one, two, prompt), choice(two, one, prompt));
    to_second += choice(one, two, prompt_of(fmt::format("{:<300}", i)));
  }
  EXPECT_NEAR(static_cast<double>(to_second), 100, 30);
}

TEST(Fingerprint, MeasuresAMatchToWithinAFifthOrAKilotoken) {
  for (size_t size = 2048; size < 1'000'000; size += size / 7) {
    const size_t missed = size - bytes_in(prompt_of(std::string(size, 'a')).blocks().size());
    EXPECT_LE(missed, std::min(size / 5, max_block_bytes)) << size;
  }
}

TEST(PrefixIndex, ForgetsWhatWasLeastRecentlyUsed) {
  PrefixIndex index(1000);
  const Fingerprint kept = prompt_of(std::string(4 * min_block_bytes, 'a'));
  const Fingerprint dropped = prompt_of(std::string(4 * min_block_bytes, 'b'));
  index.insert(dropped.blocks());
  for (int i = 0; i < 50'000; ++i) {
    index.insert(prompt_of(fmt::format("{:300}", "").replace(0, 6, std::to_string(100'000 + i))).blocks());
    if (i % 100 == 0) index.insert(kept.blocks());
  }
  EXPECT_EQ(index.match(kept.blocks()), 4);
  EXPECT_EQ(index.match(dropped.blocks()), 0);
}

TEST(Health, EjectsAfterErrorsInARowAndAllowsOneTrialAfterEachRest) {
  const TimePoint start;
  Health health;
  for (const Symptom symptom :
       {Symptom::server_error, Symptom::server_error, Symptom::none, Symptom::server_error, Symptom::server_error}) {
    health.observe(symptom, start);
  }
  EXPECT_FALSE(health.is_sick());
  health.observe(Symptom::server_error, start);
  EXPECT_FALSE(health.may_take_request(start + 999ms));
  EXPECT_TRUE(health.may_take_request(start + 1s));
  health.note_dispatch(start + 1s);
  EXPECT_FALSE(health.may_take_request(start + 2s));
  health.observe(Symptom::none, start + 2s);
  EXPECT_TRUE(health.may_take_request(start + 2s));
}

}  // namespace
}  // namespace davit::routing
