#include "properties.hpp"
#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

constexpr Router::Options of_two{.strategy = Strategy::prefix_aware, .share = {2, 2}};

// Two gateways over the same replicas.
struct Pair {
  Pair(size_t replicas, std::uint32_t limit) : one(of_two, replicas, limit), other(of_two, replicas, limit) {}

  void exchange() {
    while (!one.unsent.empty() || !other.unsent.empty()) {
      one.tell(other);
      other.tell(one);
    }
  }

  // Time enough for the next request not to seem part of a burst.
  Fleet::Sent& send(Fleet& gateway, Request request) {
    one.now = other.now += 10ms;
    Fleet::Sent& sent = gateway.send(std::move(request));
    exchange();
    return sent;
  }

  Fleet one;
  Fleet other;
};

TEST(Peers, ShareThePrefixesAndTheLoadButEachCountsOnlyItsOwnRequests) {
  Pair pair(4, 0);
  Fleet::Sent& first = pair.send(pair.one, prompt("a", 20'000));
  const auto holder = pair.one.place_of(first);
  EXPECT_EQ(pair.other.replicas[holder].prefill_left(pair.other.now), 20'000);
  EXPECT_EQ(pair.other.replicas[holder].in_flight + pair.other.router.stats().requests, 0);
  pair.other.router.observe(pair.other.replicas[holder], LoadReport{.running = 1}, pair.other.now);
  EXPECT_EQ(pair.other.replicas[holder].foreign_requests, 0);

  pair.one.finish(first);
  pair.exchange();
  const Fleet::Sent& repeat = pair.send(pair.other, prompt("a", 20'000));
  EXPECT_EQ(std::pair(pair.other.place_of(repeat), repeat.choice.reason),
            std::pair(holder, std::string_view("cached_prefix")));
}

TEST(Peers, APlaceThatFreesIsKeptForAHigherPriorityElsewhereButNotForEver) {
  for (const bool is_taken : {true, false}) {
    Pair pair(1, 1);
    Fleet::Sent& running = pair.send(pair.one, {});
    const Fleet::Sent& low = pair.send(pair.one, {});
    const Fleet::Sent& high = pair.send(pair.other, {.priority = 1});
    pair.one.finish(running);
    pair.one.router.advance(pair.one.now += 400ms);
    EXPECT_TRUE(low.place && pair.one.wants_advance);
    if (is_taken) pair.exchange();
    pair.one.router.advance(pair.one.now += 200ms);
    EXPECT_EQ(high.place.has_value(), !is_taken);
    EXPECT_EQ(low.place.has_value(), is_taken);
  }
}

TEST(Peers, TeamsThatWaitInDifferentGatewaysTakeTurns) {
  Pair pair(1, 1);
  Fleet::Sent* running = &pair.send(pair.one, {});
  for (int i = 0; i < 6; ++i) pair.send(pair.one, {.team = "early"});
  for (int i = 0; i < 6; ++i) pair.send(pair.other, {.team = "late"});
  Fleet* owner = &pair.one;
  for (int turn = 0; turn < 6; ++turn) {
    owner->finish(*running);
    pair.exchange();
    owner = pair.one.replicas[0].in_flight > 0 ? &pair.one : &pair.other;
    running = owner->dispatched.back();
  }
  EXPECT_EQ(pair.other.dispatched.size(), 3);
}

TEST(Peers, ARequestOnAReplicaThatIsNotYetKnownCountsOnceItIs) {
  Pair pair(1, 1);
  pair.other.peers.update_router(of_two, {}, pair.other.now);
  pair.send(pair.one, {});
  const Fleet::Sent& held = pair.send(pair.other, {});
  pair.other.peers.update_router(of_two, {pair.other.replicas.data()}, pair.other.now);
  EXPECT_TRUE(held.place);
  pair.other.peers.forget(1, pair.other.now);
  EXPECT_FALSE(held.place);
}

TEST(Peers, APeersLongWaitIsNoStall) {
  Pair pair(1, 0);
  pair.send(pair.one, prompt("a"));
  for (int i = 0; i < 100; ++i) pair.other.router.check_progress(pair.other.replicas[0], false, pair.other.now += 1s);
  EXPECT_FALSE(pair.other.replicas[0].stall.is_stalled());
}

TEST(Peers, OneThatStartsTakesOverTheIndexTheRatesAndTheOpenRequests) {
  Pair pair(4, 0);
  std::vector<std::ptrdiff_t> holders;
  for (int i = 0; i < 40; ++i) {
    Fleet::Sent& sent = pair.one.send(prompt(std::to_string(i)));
    holders.push_back(pair.one.place_of(sent));
    pair.one.now += 10s;
    pair.one.finish(sent);
  }
  const Fleet::Sent& open = pair.one.send({.tokens = 1});
  pair.one.unsent.clear();

  pair.other.now = pair.one.now;
  pair.other.router.adopt(pair.one.router.learned());
  for (const Replica& replica : pair.one.replicas) pair.other.router.adopt(replica.learned().value());
  for (int repeats = 0; repeats < 2; ++repeats) pair.one.router.republish();
  pair.exchange();
  EXPECT_EQ(pair.other.replicas[pair.one.place_of(open)].peers_in_flight, 1);
  EXPECT_NEAR(pair.other.replicas[0].latency.seconds_per_prefill_token(), 0.005, 0.001);
  for (int i = 0; i < 40; ++i) EXPECT_EQ(pair.other.ask(prompt(std::to_string(i))), holders[i]) << i;
}

using PeersProperty = Seeded;
INSTANTIATE_TEST_SUITE_P(Seed, PeersProperty, seeds);

TEST_P(PeersProperty, TwoGatewaysKeepOneLimitAndLeaveNoPlaceIdle) {
  const auto limit = static_cast<std::uint32_t>(draw(1, 3));
  Pair pair(draw(1, 4), limit);
  std::vector<std::pair<Fleet*, Fleet::Sent*>> open;
  for (int step = 0; step < 400; ++step) {
    if (open.empty() || one_in(2)) {
      Fleet& gateway = one_in(2) ? pair.one : pair.other;
      Request request = prompt(std::to_string(draw(0, 5)), draw(1, 8000));
      request.priority = draw(-1, 1);
      open.emplace_back(&gateway, &pair.send(gateway, std::move(request)));
    } else {
      const auto ending = pick(open);
      ending.first->router.leave(*ending.second, HealthSignal::unknown, std::nullopt, ending.first->now);
      std::erase(open, ending);
      pair.exchange();
    }
    for (size_t i = 0; i < pair.one.replicas.size(); ++i) {
      const std::uint32_t total = pair.one.replicas[i].in_flight + pair.other.replicas[i].in_flight;
      ASSERT_EQ(std::pair(pair.one.replicas[i].load(), pair.other.replicas[i].load()), std::pair(total, total));
      ASSERT_LE(total, limit);
      ASSERT_TRUE(total == limit || pair.one.router.queue().empty()) << step;
    }
  }
}

}  // namespace
}  // namespace davit::routing
