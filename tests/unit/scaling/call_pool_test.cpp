#include "controllers/autoscale/call_pool.hpp"

#include <atomic>

#include "controllers/autoscale/poller.hpp"
#include "support.hpp"

namespace davit::controllers::autoscale {
namespace {

Result<int> hang(const std::stop_token& stop) {
  sleep_for(1h, stop);
  return 0;
}

Result<int> answer(const std::stop_token& /*stop*/) { return 7; }

TEST(CallPool, AGroupWhoseCallsAllHangLeavesThreadsForOthers) {
  std::atomic<size_t> begun = 0;
  CallPool pool(2);
  for (size_t i = 0; i < 2 * CallPool::max_threads; ++i) {
    std::ignore = pool.start("stuck", [&](const std::stop_token& stop) {
      ++begun;
      return hang(stop);
    });
  }
  EXPECT_EQ(pool.start("other", answer).get().value(), 7);
  EXPECT_LE(begun, CallPool::max_threads_for_group);
}

TEST(CallPool, AResultCanBeTakenOnceWhenItIsAnnounced) {
  std::promise<void> announced;
  CallPool pool(1, [&] { announced.set_value(); });
  auto call = pool.start("", answer, {.is_hurried = true});
  announced.get_future().wait();
  EXPECT_EQ(take_result(call).value().value(), 7);
  EXPECT_FALSE(take_result(call));
}

TEST(CallPool, HurriedCallsGoFirstAndOnlyTheyAreAnnounced) {
  std::atomic<int> announced = 0;
  std::atomic<size_t> begun = 0;
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  Strings order;
  CallPool pool(CallPool::max_threads_for_group, [&] { ++announced; });
  // The group gets back only one of its threads, so that the later calls run one at a time.
  for (size_t i = 0; i < CallPool::max_threads_for_group; ++i) {
    std::ignore = pool.start("", [&](const std::stop_token& stop) {
      if (++begun == 1) return released.wait();
      sleep_for(1h, stop);
    });
  }
  EXPECT_TRUE(eventually([&] { return begun == CallPool::max_threads_for_group; }));
  const auto start = [&](const std::string& name, bool is_hurried = false) {
    return pool.start("", [&, name](const std::stop_token& /*stop*/) { order.push_back(name); }, {name, is_hurried});
  };
  start("idle");
  start("held");
  start("write", true);
  pool.hurry({"held", "held later"});
  start("held later");
  const std::future<void> last = start("last");
  release.set_value();
  last.wait();
  EXPECT_THAT(order, ElementsAre("write", "held", "held later", "idle", "last"));
  EXPECT_EQ(announced, 3);
}

TEST(Poller, AQueryThatIsWantedAgainHasNoAnswerFromBefore) {
  Poller<int> poller;
  while (!poller.ask("query", "server", 1h, answer).outcome) std::this_thread::yield();
  poller.sweep();
  EXPECT_TRUE(poller.ask("query", "server", 1h, hang).outcome);
  poller.sweep();
  poller.sweep();
  EXPECT_FALSE(poller.ask("query", "server", 1h, hang).outcome);
}

TEST(Poller, QueriesThatHangDelayNoOtherOfTheSameServer) {
  Poller<int> poller;
  for (int i = 0; i < 20; ++i) poller.ask(std::to_string(i), "server", 1s, hang);
  while (!poller.ask("other", "server", 1s, answer).outcome) std::this_thread::yield();
  EXPECT_FALSE(poller.ask("0", "server", 1s, hang).outcome);
}

}  // namespace
}  // namespace davit::controllers::autoscale
