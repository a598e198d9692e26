#include "gateway/directory.hpp"
#include "gateway/keys/ring.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

TEST(Pool, RetriesRunOutAndAreEarnedBackByRequests) {
  const Route route = fixed_directory({"127.0.0.1:9"}, {}, {}).value().pools().front();
  while (route.pool->spend_retry()) {
  }
  const routing::Fingerprint prompt;
  const Claim claim{.prompt = &prompt};
  for (int i = 0; i < 6; ++i) const Slot slot(*route.pool, claim);
  EXPECT_TRUE(route.pool->spend_retry());
  EXPECT_FALSE(route.pool->spend_retry());
}

TEST(Pool, RequestsHeldForOneEndpointLeaveAnothersQueueFree) {
  const Endpoint busy = std::make_shared<api::Endpoint>(api::Endpoint{.key = {.name = "busy"}, .limits = {1, 1}});
  const Endpoint starting = std::make_shared<api::Endpoint>(api::Endpoint{.key = {.name = "starting"}});
  Pool pool;
  pool.update({.max_held = 9}, {{busy, {make_replica("a", {"127.0.0.1", 9}).value()}}, {starting}});
  const routing::Fingerprint prompt;
  const Claim for_starting{.prompt = &prompt, .only = &starting->key};
  const Claim for_any{.prompt = &prompt};
  const std::array<Slot, 4> slots{{{pool, for_starting}, {pool, for_any}, {pool, for_any}, {pool, for_any}}};
  EXPECT_TRUE(slots[2].was_queued());
  EXPECT_FALSE(slots[3].verdict());
}

TEST(Permit, AMinutesRequestsComeBackEvenlyAndAreSharedAmongGateways) {
  const Caller caller{{.requests_per_minute = 3}, std::make_shared<Usage>()};
  const TimePoint start = Clock::now();
  const auto retry_after = [&](Duration later) {
    const Verdict<Permit> permit = Permit::acquire(caller, 0, 2, start + later);
    return permit ? 0 : permit.error().retry_after_seconds;
  };
  EXPECT_THAT((std::array{retry_after(0s), retry_after(0s), retry_after(0s), retry_after(20500ms), retry_after(31s)}),
              ElementsAre(0, 0, 30, 10, 0));
}

TEST(Permit, AnEstimateIsRefundedWhenTheRequestUsedNothing) {
  const Caller caller{{.tokens_per_minute = 100}, std::make_shared<Usage>()};
  const TimePoint now = Clock::now();
  {
    const Verdict<Permit> first = Permit::acquire(caller, 500, 1, now);
    EXPECT_TRUE(first);
    EXPECT_FALSE(Permit::acquire(caller, 1, 1, now));
  }
  EXPECT_TRUE(Permit::acquire(caller, 1, 1, now));
}

}  // namespace
}  // namespace davit::gateway
