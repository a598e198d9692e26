#include "gateway/auth/key_usage.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

// One key in one gateway.
struct KeyIn {
  explicit KeyIn(const ApiKey& key) : usage(std::make_shared<KeyUsage>(key, &outbox)) { outbox.listeners = 1; }

  [[nodiscard]] int retry_after(TimePoint now, std::uint64_t tokens = 0) const {
    const HttpResult<Permit> permit = usage->acquire(tokens, now);
    return permit ? 0 : permit.error().retry_after_seconds;
  }

  void tell(KeyIn& other, TimePoint now) {
    for (const auto& changed : outbox.take().keys) {
      const KeyReport report = changed->take_report();
      other.usage->apply(report, std::exchange(in_flight_told, report.in_flight), now);
    }
  }

  PeerOutbox outbox;
  std::shared_ptr<KeyUsage> usage;
  std::uint32_t in_flight_told = 0;
};

// Ahead of the clock, which a permit reads when it ends.
const TimePoint start = Clock::now() + 24h;

TEST(KeyUsage, AMinutesRequestsComeBackEvenlyAndAGatewayThatIsCutOffHasItsShare) {
  KeyIn key({.requests_per_minute = 3});
  key.outbox.share = {1, 2};
  EXPECT_THAT((std::array{key.retry_after(start), key.retry_after(start), key.retry_after(start),
                          key.retry_after(start + 20500ms), key.retry_after(start + 31s)}),
              ElementsAre(0, 0, 30, 10, 0));
}

TEST(KeyUsage, AnEstimateIsRefundedWhenTheRequestUsedNothing) {
  const KeyIn key({.tokens_per_minute = 100});
  {
    const HttpResult<Permit> first = key.usage->acquire(500, start);
    EXPECT_TRUE(first);
    EXPECT_GT(key.retry_after(start, 1), 0);
  }
  EXPECT_EQ(key.retry_after(start, 1), 0);
}

TEST(KeyUsage, WhatAPeerSpendsCountsThoughThisGatewayWasLongIdle) {
  KeyIn busy({.requests_per_minute = 2});
  KeyIn idle({.requests_per_minute = 2});
  EXPECT_EQ(idle.retry_after(start), 0);
  EXPECT_THAT((std::array{busy.retry_after(start + 1h), busy.retry_after(start + 1h)}), ElementsAre(0, 0));
  busy.tell(idle, start + 1h);
  EXPECT_EQ(idle.retry_after(start + 1h), 30);

  KeyIn fresh({.requests_per_minute = 2});
  fresh.usage->apply(idle.usage->restate(start + 1h).value(), 0, start + 1h);
  EXPECT_EQ(fresh.retry_after(start + 1h), 30);
}

TEST(KeyUsage, RequestsAtOnceAreThoseOfAllGateways) {
  KeyIn one({.max_concurrency = 1});
  KeyIn other({.max_concurrency = 1});
  {
    const HttpResult<Permit> first = one.usage->acquire(1, start);
    one.tell(other, start);
    EXPECT_TRUE(other.usage->is_filled_by_peers());
    EXPECT_EQ(other.retry_after(start), 1);
  }
  one.tell(other, start);
  EXPECT_EQ(other.retry_after(start), 0);
}

}  // namespace
}  // namespace davit::gateway
