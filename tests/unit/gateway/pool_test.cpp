#include <deque>

#include "gateway/upstream/slot.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

PoolMember member(const std::string& name, api::RequestLimits limits, size_t replicas = 1) {
  PoolMember made{std::make_shared<api::Endpoint>(api::Endpoint{.key = {.name = name}, .limits = limits})};
  while (made.replicas.size() < replicas) made.replicas.push_back(make_replica(name, {{"127.0.0.1", 9}}).value());
  return made;
}

// An engine that runs one request, and has had another waiting at two readings in a row.
void saturate(Pool& pool) {
  for (int i = 0; i < 2; ++i) {
    pool.observe(*pool.members()[0].replicas[0], routing::LoadReport{.running = 1, .waiting = 1});
  }
}

const routing::Request unmarked;
PeerOutbox outbox;

// A pool in a gateway that has a peer.
struct Peered {
  explicit Peered(api::RequestLimits limits) {
    own_outbox.listeners = 1;
    pool.update({.max_held = 100}, {member("a", limits)});
  }

  void tell(Peered& other) { other.pool.apply(1, own_outbox.take().pools[1].updates); }

  PeerOutbox own_outbox;
  Pool pool{1, own_outbox};
};

void await_result(Slot& slot) {
  while (const std::optional<Duration> time = slot.time_to_wait({1min, 1min}, [] {})) sleep_for(*time, {});
}

TEST(Pool, RetriesRunOutAndAreEarnedBackByRequests) {
  Pool pool(1, outbox);
  pool.update({}, {member("a", {})});
  while (pool.spend_retry()) {
  }
  for (int i = 0; i < 6; ++i) const Slot slot(pool, unmarked);
  EXPECT_TRUE(pool.spend_retry());
  EXPECT_FALSE(pool.spend_retry());
}

TEST(Pool, RequestsHeldForOneEndpointLeaveAnothersQueueFree) {
  Pool pool(1, outbox);
  pool.update({.max_held = 9}, {member("busy", {1, 1}), member("starting", {}, 0)});
  const routing::Request for_starting{.group = group_of({.name = "starting"})};
  const std::array<Slot, 4> slots{{{pool, for_starting}, {pool, unmarked}, {pool, unmarked}, {pool, unmarked}}};
  EXPECT_TRUE(slots[0].result());
  EXPECT_TRUE(slots[2].was_queued());
  EXPECT_FALSE(slots[3].result());
}

TEST(Pool, AFullQueueShedsItsLowestPriorityForAHigherOne) {
  Pool pool(1, outbox);
  pool.update({}, {member("a", {1, 2})});
  const routing::Request high{.priority = 1};
  const routing::Request low{.priority = -1};
  const std::array<Slot, 5> slots{{{pool, unmarked}, {pool, low}, {pool, unmarked}, {pool, high}, {pool, unmarked}}};
  EXPECT_EQ(slots[1].result().error().code, "queue_full");
  EXPECT_TRUE(slots[2].result() && slots[3].result());
  EXPECT_FALSE(slots[4].result());
}

TEST(Pool, WithoutLimitsASaturatedEngineCostsOnlySheddableRequests) {
  Pool pool(1, outbox);
  pool.update({.max_held = 1}, {member("a", {})});
  const Slot running(pool, unmarked);
  const Slot in_engine(pool, unmarked);
  saturate(pool);
  const routing::Request low{.priority = -1};
  const Slot sheddable(pool, low);
  EXPECT_TRUE(sheddable.was_queued());
  const Slot first(pool, unmarked);
  EXPECT_EQ(sheddable.result().error().code, "shed");
  EXPECT_FALSE(first.replica());

  Slot second(pool, unmarked);
  EXPECT_TRUE(first.replica());
  EXPECT_FALSE(second.time_to_wait({}, [] {}));
  EXPECT_TRUE(second.replica());
}

TEST(Pool, WaitingForASaturatedEngineCountsAgainstItsLimit) {
  Pool pool(1, outbox);
  pool.update({.max_held = 100}, {member("a", {4, 1})});
  std::deque<Slot> slots;
  for (int i = 0; i < 6; ++i) {
    if (i == 2) saturate(pool);
    EXPECT_EQ(slots.emplace_back(pool, unmarked).result().has_value(), i < 5) << i;
  }
  EXPECT_EQ(pool.waiting(), 3);
}

TEST(Pool, RequestsThatWereHeldStayWhenTheFirstReplicaHasNoRoomForThemAll) {
  Pool pool(1, outbox);
  pool.update({.max_held = 100}, {member("a", {1, 1}, 0)});
  std::deque<Slot> slots;
  for (int i = 0; i < 10; ++i) slots.emplace_back(pool, unmarked);
  pool.update({.max_held = 100}, {member("a", {1, 1})});
  EXPECT_FALSE(slots.emplace_back(pool, unmarked).result());
  EXPECT_EQ(pool.waiting(), 9);
}

TEST(Pool, TheQueueIsThatOfAllGatewaysAndShedsItsLowestPriorityWhereverThatWaits) {
  Peered one({1, 1});
  Peered other({1, 1});
  const routing::Request high{.priority = 1};
  const Slot running(one.pool, unmarked);
  Slot waiting(one.pool, unmarked);
  one.tell(other);
  Slot one_too_many(other.pool, unmarked);
  await_result(one_too_many);
  EXPECT_EQ(one_too_many.result().error().code, "queue_full");

  const Slot urgent(other.pool, high);
  other.tell(one);
  await_result(waiting);
  EXPECT_EQ(waiting.result().error().code, "queue_full");
  one.tell(other);
  EXPECT_EQ(other.pool.waiting(), 1);
}

TEST(Pool, OfTwoRequestsThatTakeTheLastPlaceInOneExchangeTheLaterIsShed) {
  Peered one({1, 1});
  Peered other({1, 1});
  const Slot running(one.pool, unmarked);
  one.tell(other);
  Slot earlier(one.pool, unmarked);
  Slot later(other.pool, unmarked);
  one.tell(other);
  other.tell(one);
  await_result(later);
  EXPECT_EQ(later.result().error().code, "queue_full");
  EXPECT_EQ(earlier.time_to_wait({1min, 1min}, [] {}), 1s);
}

TEST(Pool, APlaceThatAPeerHasJustGivenUpIsWaitedFor) {
  Peered one({1, 0});
  Peered other({1, 0});
  std::optional<Slot> first(std::in_place, one.pool, unmarked);
  one.tell(other);
  first.reset();
  const Slot second(other.pool, unmarked);
  one.tell(other);
  EXPECT_TRUE(second.replica());
}

}  // namespace
}  // namespace davit::gateway
