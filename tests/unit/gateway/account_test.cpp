#include "gateway/auth/account.hpp"

#include <list>

#include "support.hpp"

namespace davit::gateway {
namespace {

// One account in one gateway.
struct KeyIn {
  explicit KeyIn(const Limits& limits) {
    usage->set_limits(limits);
    outbox.listeners = 1;
  }

  [[nodiscard]] HttpResult<Permit> acquire(TimePoint now, std::uint64_t tokens) const {
    RateLimitHeaders headers;
    return usage->acquire(Estimate{tokens, {static_cast<double>(tokens)}}, headers, now);
  }

  [[nodiscard]] int retry_after(TimePoint now, std::uint64_t tokens = 0) const {
    const HttpResult<Permit> permit = acquire(now, tokens);
    return permit ? 0 : permit.error().retry_after_seconds;
  }

  // As many as are admitted.
  void fill(TimePoint now, std::uint64_t tokens) {
    while (HttpResult<Permit> permit = acquire(now, tokens)) open.push_back(std::move(*permit));
  }

  void tell(KeyIn& other, TimePoint now) {
    for (const auto& changed : outbox.take().accounts) {
      const AccountReport report = changed->take_report();
      other.usage->apply(report, std::exchange(told, report.held), now);
    }
  }

  PeerOutbox outbox;
  std::shared_ptr<Account> usage = std::make_shared<Account>("key", &outbox);
  Held told;
  std::list<Permit> open;
};

// Ahead of the clock, which a permit reads when it ends.
const TimePoint start = Clock::now() + 24h;

TEST(Account, AMinutesRequestsComeBackEvenlyAndAGatewayThatIsCutOffHasItsShare) {
  KeyIn key({.requests_per_minute = 3});
  key.outbox.share = {1, 2};
  EXPECT_THAT((std::array{key.retry_after(start), key.retry_after(start), key.retry_after(start),
                          key.retry_after(start + 20500ms), key.retry_after(start + 31s)}),
              ElementsAre(0, 0, 30, 10, 0));
}

TEST(Account, AnEstimateIsRefundedWhenTheRequestUsedNothing) {
  const KeyIn key({.tokens_per_minute = 100});
  {
    const HttpResult<Permit> first = key.acquire(start, 500);
    EXPECT_TRUE(first);
    EXPECT_GT(key.retry_after(start, 1), 0);
  }
  EXPECT_EQ(key.retry_after(start, 1), 0);
}

TEST(Account, WhatAPeerSpendsCountsThoughThisGatewayWasLongIdle) {
  KeyIn busy({.requests_per_minute = 2});
  KeyIn idle({.requests_per_minute = 2});
  EXPECT_EQ(idle.retry_after(start), 0);
  EXPECT_THAT((std::array{busy.retry_after(start + 1h), busy.retry_after(start + 1h)}), ElementsAre(0, 0));
  busy.tell(idle, start + 1h);
  EXPECT_EQ(idle.retry_after(start + 1h), 30);

  KeyIn fresh({.requests_per_minute = 2});
  fresh.usage->apply(idle.usage->restate(start + 1h).value(), {}, start + 1h);
  EXPECT_EQ(fresh.retry_after(start + 1h), 30);
}

TEST(Account, RequestsAtOnceAreThoseOfAllGateways) {
  KeyIn one({.max_concurrency = 1});
  KeyIn other({.max_concurrency = 1});
  {
    const HttpResult<Permit> first = one.acquire(start, 1);
    one.tell(other, start);
    EXPECT_TRUE(other.usage->is_filled_by_peers());
    EXPECT_EQ(other.retry_after(start), 1);
  }
  one.tell(other, start);
  EXPECT_EQ(other.retry_after(start), 0);
}

TEST(Account, GatewaysThatHaveYetToHearEachOtherShareWhatIsLeftOfABudget) {
  const Limits limits{.budgets = {Budget::parse("1ktokens").value()}};
  KeyIn one(limits);
  KeyIn other(limits);
  one.outbox.share = other.outbox.share = {2, 2};
  one.fill(start, 100);
  other.fill(start, 100);
  EXPECT_THAT((std::array{one.open.size(), other.open.size()}), ElementsAre(5, 5));

  one.tell(other, start);
  EXPECT_EQ(other.acquire(start + 1s, 1).error().code, budget_reserved_code);
  one.usage->charge({.output_tokens = 200});
  one.open.clear();
  one.tell(other, start + 1s);
  for (int turn = 1; turn < 5; ++turn) other.fill(start + turn * 1s, 100);
  EXPECT_EQ(other.open.size(), 8);
}

TEST(Budget, IsTokensOrMoneyForAPeriod) {
  const auto read = [](std::string_view text) {
    const Budget budget = Budget::parse(text).value();
    return std::tuple(budget.unit == &Amount::tokens, budget.limit, budget.period);
  };
  EXPECT_EQ(read("5Mtokens/month"), std::tuple(true, 5e6, usage::Period::month));
  EXPECT_EQ(read("1.5K tokens"), std::tuple(true, 1500, usage::Period::total));
  EXPECT_EQ(read("$20/day"), std::tuple(false, 20, usage::Period::day));
  EXPECT_EQ(read("0.5EUR/total"), std::tuple(false, 0.5, usage::Period::total));
  for (const char* text : {"", "5", "5M/month", "5mtokens", "-1usd", "1,000tokens", "1usd/", "1usd/week", "infusd"}) {
    EXPECT_FALSE(Budget::parse(text)) << text;
  }
  EXPECT_EQ(Budget::parse("1usd/month")->renewal(*parse_time("2027-12-31T23:59:59Z")),
            parse_time("2028-01-01T00:00:00Z"));
}

}  // namespace
}  // namespace davit::gateway
