#include "gateway/auth/key_ring.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

TEST(Permit, AMinutesRequestsComeBackEvenlyAndAreSharedAmongGateways) {
  const Caller caller{{.requests_per_minute = 3}, std::make_shared<KeyUsage>()};
  const TimePoint start = Clock::now();
  const auto retry_after = [&](Duration later) {
    const HttpResult<Permit> permit = Permit::acquire(caller, 0, 2, start + later);
    return permit ? 0 : permit.error().retry_after_seconds;
  };
  EXPECT_THAT((std::array{retry_after(0s), retry_after(0s), retry_after(0s), retry_after(20500ms), retry_after(31s)}),
              ElementsAre(0, 0, 30, 10, 0));
}

TEST(Permit, AnEstimateIsRefundedWhenTheRequestUsedNothing) {
  const Caller caller{{.tokens_per_minute = 100}, std::make_shared<KeyUsage>()};
  const TimePoint now = Clock::now();
  {
    const HttpResult<Permit> first = Permit::acquire(caller, 500, 1, now);
    EXPECT_TRUE(first);
    EXPECT_FALSE(Permit::acquire(caller, 1, 1, now));
  }
  EXPECT_TRUE(Permit::acquire(caller, 1, 1, now));
}

}  // namespace
}  // namespace davit::gateway
