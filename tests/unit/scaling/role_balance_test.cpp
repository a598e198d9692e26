#include "scaling/role_balance.hpp"

#include "support.hpp"

namespace davit::scaling {
namespace {

// Four of each, and each would have two more. Loads are in replicas.
struct ScarceGpus : testing::Test {
  static GpuUser role(bool is_prefill) {
    return {.gpus = 1,
            .min_replicas = 1,
            .placed = 4,
            .unplaced = 2,
            .is_prefill = is_prefill,
            .is_weighed = true,
            .load = RoleLoad{.prefill_tokens_per_replica = 1}};
  }

  void set_load(double on_prefill, double on_decoders, double decoding, double token_gap) {
    prefill.load->prefill_tokens = on_prefill;
    decode.load->prefill_tokens = on_decoders;
    decode.load->decode = decoding;
    decode.load->token_gap = token_gap;
  }
  // What each may keep, once this has lasted.
  [[nodiscard]] std::pair<int, int> ratio() const {
    const auto kept = [](const GpuUser& giver, const GpuUser& taker) {
      RoleBalance balance;
      EXPECT_FALSE(balance.ceiling(giver, taker, TimePoint(1h)));
      return balance.ceiling(giver, taker, TimePoint(1h + 10s)).value_or(giver.placed);
    };
    return {kept(prefill, decode), kept(decode, prefill)};
  }

  GpuUser prefill = role(true);
  GpuUser decode = role(false);
};

TEST_F(ScarceGpus, GoToPrefillWhenPromptsThatOverflowStallTheDecoders) {
  set_load(3.8, 1.5, 1.4, 0.8);
  EXPECT_EQ(ratio(), std::pair(4, 3));
  set_load(3.8, 0.5, 1.4, 0.8);
  EXPECT_EQ(ratio(), std::pair(4, 4));
  set_load(3.8, 1.5, 3.5, 0.8);
  EXPECT_EQ(ratio(), std::pair(4, 4));
}

TEST_F(ScarceGpus, GoToDecodersWhenPrefillIsIdleOrTheGapsDoNotNeedIt) {
  set_load(1.5, 0, 5, 0.9);
  EXPECT_EQ(ratio(), std::pair(2, 4));
  set_load(3.8, 1.5, 1, 0.1);
  EXPECT_EQ(ratio(), std::pair(3, 4));
}

TEST_F(ScarceGpus, StayWithARoleWhoseLinksAreFull) {
  set_load(1.5, 0, 5, 0.9);
  prefill.load->links = 3.5;
  EXPECT_EQ(ratio(), std::pair(4, 4));
  set_load(3.8, 1.5, 1.4, 0.8);
  decode.load->links = 3.5;
  EXPECT_EQ(ratio(), std::pair(4, 4));
}

TEST_F(ScarceGpus, FollowEachRolesOwnLoadWhereDecodersTakeNoOverflow) {
  prefill.is_weighed = decode.is_weighed = false;
  set_load(4.5, 0, 1, 0.1);
  EXPECT_EQ(ratio(), std::pair(4, 2));
  set_load(4.5, 0, 4.5, 0.1);
  EXPECT_EQ(ratio(), std::pair(4, 4));
}

TEST_F(ScarceGpus, AreFreedForARoleThatHasNone) {
  prefill = {.gpus = 2, .unplaced = 1, .is_prefill = true};
  EXPECT_EQ(ratio().second, 2);
}

TEST_F(ScarceGpus, GoFromALastPrefillReplicaToADecoderThatCanWorkAlone) {
  prefill = {.gpus = 1, .placed = 1, .is_prefill = true};
  decode = {.gpus = 1, .unplaced = 1};
  EXPECT_EQ(ratio().first, 1);
  prefill.is_essential = false;
  EXPECT_EQ(ratio().first, 0);
}

TEST_F(ScarceGpus, OfAnotherKindDoNotMove) {
  set_load(1.5, 0, 5, 0.9);
  prefill.accelerator = "H100";
  decode.accelerator = "A100";
  EXPECT_EQ(ratio(), std::pair(4, 4));
}

TEST_F(ScarceGpus, AreGivenBackIfTheOtherRoleCannotUseThem) {
  set_load(1.5, 0, 5, 0.9);
  RoleBalance balance;
  std::vector<int> seconds_limited;
  for (int second = 0; second < 300; ++second) {
    if (balance.ceiling(prefill, decode, TimePoint(1h + 1s * second))) seconds_limited.push_back(second);
  }
  EXPECT_EQ(seconds_limited.front(), 10);
  EXPECT_EQ(seconds_limited.back(), 29);
}

}  // namespace
}  // namespace davit::scaling
