#include "routing/time_meter.hpp"

#include <random>

#include "support.hpp"

namespace davit::routing {
namespace {

constexpr TimePoint zero(1h);

TEST(TimeMeter, APromptPaysForItsPrefillAndStepsAreShared) {
  TimeMeter meter;
  const TimeMeter::Entry long_prompt = meter.begin(3, zero);
  const TimeMeter::Entry short_prompt = meter.begin(0, zero);
  EXPECT_DOUBLE_EQ(meter.end(short_prompt, std::nullopt, zero + 5s), 1);
  EXPECT_DOUBLE_EQ(meter.end(long_prompt, std::nullopt, zero + 7s), 6);
}

TEST(TimeMeter, APromptThatTurnsOutToBeCachedPaysLess) {
  TimeMeter meter;
  const TimeMeter::Entry cached = meter.begin(1, zero);
  const TimeMeter::Entry computed = meter.begin(1, zero);
  EXPECT_DOUBLE_EQ(meter.end(cached, 0, zero + 6s), 2.4);
  EXPECT_DOUBLE_EQ(meter.end(computed, 1, zero + 6s), 3.6);
}

TEST(TimeMeter, SharesAddUpToTheBusyTimeWhateverTheEstimates) {
  std::mt19937 random(1);
  TimeMeter meter;
  std::vector<TimeMeter::Entry> open;
  double busy = 0;
  double shared = 0;
  TimePoint now = zero;
  for (int step = 0; step < 10'000 || !open.empty(); ++step) {
    const Duration pause = random() % 1000 * 1ms;
    now += pause;
    busy += open.empty() ? 0 : to_seconds(pause);
    if (open.empty() || (step < 10'000 && random() % 5 < 2)) {
      open.push_back(meter.begin(static_cast<double>(random() % 30) / 10, now));
      continue;
    }
    std::swap(open[random() % open.size()], open.back());
    const double share = meter.end(open.back(), static_cast<double>(random() % 3), now);
    open.pop_back();
    ASSERT_GE(share, 0);
    shared += share;
  }
  EXPECT_NEAR(shared, busy, 1e-6);
}

}  // namespace
}  // namespace davit::routing
