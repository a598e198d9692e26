// One thread's loop over epoll. Everything made on a loop is used from that thread only.
//
// It is not Asio's because Asio follows every read with another that finds nothing, which is a third of the system
// calls that relaying a token takes.
#pragma once

#include <sys/epoll.h>

#include <coroutine>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <thread>

#include "base/clock.hpp"
#include "base/files.hpp"

namespace davit::http {

class EventLoop {
 public:
  // Something that waits for a descriptor or for a time. It may destroy itself, or any other, when it is called.
  class Watcher {
   public:
    explicit Watcher(EventLoop& loop) : loop_(loop) {}
    Watcher(const Watcher&) = delete;
    Watcher& operator=(const Watcher&) = delete;
    virtual ~Watcher();

   protected:
    // Only changes are reported, so the watcher must remember what it has not acted on.
    bool watch(int descriptor);
    // Call it before closing the descriptor.
    void unwatch();
    // The loop reads the clock once for each round of events.
    [[nodiscard]] TimePoint woke_at() const { return loop_.woke_at_; }
    // Asks for `on_time`, unless it has been asked for sooner already.
    void wake_by(TimePoint time);

   private:
    friend class EventLoop;

    virtual void on_events(std::uint32_t events) = 0;
    virtual void on_time() = 0;

    EventLoop& loop_;
    int descriptor_ = -1;
    TimePoint due_ = TimePoint::max();
  };

  // Starts the thread.
  EventLoop();
  // Runs what has been posted. Every watcher must be gone by then.
  ~EventLoop();

  // Runs `work` on the loop's thread. Any thread may call this.
  void post(std::move_only_function<void()> work);

  // The same from another thread, which waits until it is done.
  void call(const std::function<void()>& work);

  // Awaiting it lets the other events of this round be handled first. Writes that wait so go out back to back, which
  // keeps the kernel's code in the caches and wakes their readers less often. The coroutine must outlive the wait.
  auto after_other_events() {
    struct Awaiter : std::suspend_always {
      EventLoop& loop;
      [[nodiscard]] bool await_ready() const { return loop.undelivered_.empty() && loop.deferred_.empty(); }
      void await_suspend(std::coroutine_handle<> coroutine) { loop.deferred_.push_back(coroutine); }
    };
    return Awaiter{{}, *this};
  }

 private:
  void run();
  void run_deferred();
  void run_posted();
  void run_timers();
  [[nodiscard]] int milliseconds_to_wait() const;

  Descriptor epoll_;
  Descriptor wakeup_;
  std::set<std::pair<TimePoint, Watcher*>> timers_;
  // Events that have been fetched and not yet handed out.
  std::span<epoll_event> undelivered_;
  std::vector<std::coroutine_handle<>> deferred_;
  TimePoint woke_at_ = Clock::now();
  bool stopping_ = false;
  std::mutex mutex_;
  std::vector<std::move_only_function<void()>> posted_;
  std::jthread thread_;
};

}  // namespace davit::http
