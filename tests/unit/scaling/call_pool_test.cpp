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
  auto call = pool.start("", answer);
  announced.get_future().wait();
  EXPECT_EQ(take_result(call).value().value(), 7);
  EXPECT_FALSE(take_result(call));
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
