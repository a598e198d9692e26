#include "weights/speed_check.hpp"

#include <gtest/gtest.h>

namespace davit::weights {
namespace {

// For how long a connection of this speed is kept, up to a minute.
Duration kept_for(RecentSpeeds& speeds, std::uint64_t bytes_a_second, int failures = 0) {
  SpeedCheck check(speeds, failures);
  Duration age = 0s;
  while (age < 1min && check.keeps_up(bytes_a_second, TimePoint() + age)) age += 1s;
  return age;
}

TEST(SpeedCheck, GivesUpAConnectionThatIsFarSlowerThanTheOthersAndLaterEachTime) {
  RecentSpeeds speeds;
  for (int i = 0; i < 8; ++i) speeds.add(10e6);
  EXPECT_EQ(kept_for(speeds, 500'000), 5s);
  EXPECT_EQ(kept_for(speeds, 500'000, 2), 20s);
  EXPECT_EQ(kept_for(speeds, 3'000'000), 1min);
}

TEST(SpeedCheck, LearnsThatTheWholeNetworkIsSlowButNeverAcceptsATrickle) {
  RecentSpeeds speeds;
  EXPECT_EQ(kept_for(speeds, 10'000), 5s);
  EXPECT_EQ(kept_for(speeds, 10'000), 1min);
  for (int i = 0; i < 40; ++i) EXPECT_EQ(kept_for(speeds, 10), 5s);
}

}  // namespace
}  // namespace davit::weights
