// Lets a coroutine on an event loop sleep until a time, or until something wakes it.
#pragma once

#include <coroutine>
#include <memory>

#include "http/event_loop.hpp"

namespace davit::http {

class WakeableTimer final : EventLoop::Watcher {
 public:
  explicit WakeableTimer(EventLoop& loop) : Watcher(loop), loop_(loop) {}

  // Awaiting it gives false if the time ran out.
  auto sleep(Duration longest) {
    struct Awaiter : std::suspend_always {
      WakeableTimer& timer;
      void await_suspend(std::coroutine_handle<> coroutine) { timer.waiter_ = coroutine; }
      [[nodiscard]] bool await_resume() const { return timer.was_woken_; }
    };
    deadline_ = Clock::now() + longest;
    wake_by(deadline_);
    return Awaiter{{}, *this};
  }

  // Does nothing while nobody sleeps. The sleeper may destroy the timer.
  void wake() { resume(true); }
  // Does the same from any thread, even once the timer is gone.
  [[nodiscard]] std::function<void()> waker() const {
    return [&loop = loop_, weak = std::weak_ptr(self_)] {
      loop.post([weak] {
        WakeableTimer* timer = weak.expired() ? nullptr : *weak.lock();
        if (timer != nullptr) timer->wake();
      });
    };
  }

 private:
  void resume(bool woken) {
    was_woken_ = woken;
    if (waiter_) std::exchange(waiter_, nullptr).resume();
  }

  void on_events(std::uint32_t /*events*/) override {}
  void on_time() override {
    if (woke_at() >= deadline_) return resume(false);
    if (waiter_) wake_by(deadline_);
  }

  EventLoop& loop_;
  std::shared_ptr<WakeableTimer*> self_ = std::make_shared<WakeableTimer*>(this);
  std::coroutine_handle<> waiter_;
  TimePoint deadline_;
  bool was_woken_ = false;
};

}  // namespace davit::http
