#include "http/event_loop.hpp"

#include <sys/eventfd.h>

#include <latch>
#include <list>

#include "http/task.hpp"
#include "support.hpp"

namespace davit::http {
namespace {

// Its descriptor is ready at once. It notes "r" for that event, and "w" once it has waited for the others.
class Writer final : EventLoop::Watcher {
 public:
  Writer(EventLoop& loop, std::string& steps, std::latch& finished)
      : Watcher(loop), loop_(loop), steps_(steps), finished_(finished) {
    watch(ready_.get());
  }

 private:
  void on_events(std::uint32_t /*events*/) override { run(); }
  void on_time() override {}

  Detached run() {
    unwatch();
    steps_ += 'r';
    co_await loop_.after_other_events();
    steps_ += 'w';
    finished_.count_down();
  }

  EventLoop& loop_;
  std::string& steps_;
  std::latch& finished_;
  Descriptor ready_{::eventfd(1, EFD_CLOEXEC)};
};

std::string steps_of(int count) {
  std::string steps;
  std::latch finished(count);
  std::list<Writer> writers;
  EventLoop loop;
  loop.post([&] {
    for (int i = 0; i < count; ++i) writers.emplace_back(loop, steps, finished);
  });
  finished.wait();
  loop.post([&] { writers.clear(); });
  return steps;
}

TEST(EventLoop, WritesWaitForTheRestOfTheirRoundButNotForLong) {
  EXPECT_EQ(steps_of(1), "rw");
  EXPECT_EQ(steps_of(3), "rrrwww");
  EXPECT_EQ(steps_of(34), std::string(32, 'r') + std::string(32, 'w') + "rrww");
}

}  // namespace
}  // namespace davit::http
