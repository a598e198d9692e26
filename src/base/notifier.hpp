// Lets any thread wake others that have work to look for. No notification is missed, and several count as one.
#pragma once

#include <condition_variable>
#include <mutex>

#include "base/clock.hpp"

namespace davit {

class Notifier {
 public:
  void notify() {
    const std::scoped_lock lock(mutex_);
    ++notifications_;
    notified_.notify_all();
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    notified_.notify_all();
  }

  // Waits for more notifications than `seen`, which is then brought up to date, or until `deadline`. False once it is
  // closed.
  bool wait(std::uint64_t& seen, TimePoint deadline) {
    std::unique_lock lock(mutex_);
    notified_.wait_until(lock, deadline, [&] { return is_closed_ || notifications_ != seen; });
    seen = notifications_;
    return !is_closed_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable notified_;
  std::uint64_t notifications_ = 0;
  bool is_closed_ = false;
};

}  // namespace davit
