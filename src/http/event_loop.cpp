#include "http/event_loop.hpp"

#include <sys/eventfd.h>

#include <future>

namespace davit::http {
namespace {

// Bounds how long a coroutine waits for other events, and how many buffers wait with it.
constexpr size_t max_deferred = 32;

}  // namespace

EventLoop::Watcher::~Watcher() {
  if (due_ != TimePoint::max()) loop_.timers_.erase({due_, this});
  unwatch();
}

bool EventLoop::Watcher::watch(int descriptor) {
  epoll_event interest{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.ptr = this}};
  descriptor_ = descriptor;
  return ::epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

// Closing would not be enough: a child between fork and exec still shares the descriptor, which keeps it in the set.
void EventLoop::Watcher::unwatch() {
  if (descriptor_ < 0) return;
  ::epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, std::exchange(descriptor_, -1), nullptr);
  for (epoll_event& event : loop_.undelivered_) {
    if (event.data.ptr == this) event.events = 0;
  }
}

void EventLoop::Watcher::wake_by(TimePoint time) {
  if (time >= due_) return;
  loop_.timers_.erase({due_, this});
  due_ = time;
  loop_.timers_.emplace(due_, this);
}

EventLoop::EventLoop() : epoll_(::epoll_create1(EPOLL_CLOEXEC)), wakeup_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  // Each write is a new edge, so the eventfd never needs reading.
  epoll_event interest{.events = EPOLLIN | EPOLLET, .data = {.ptr = nullptr}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wakeup_.get(), &interest) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot create an event loop");
  }
  thread_ = std::jthread([this] { run(); });
}

EventLoop::~EventLoop() {
  post([this] { stopping_ = true; });
}

void EventLoop::post(std::move_only_function<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (posted_.empty()) ::eventfd_write(wakeup_.get(), 1);
  posted_.push_back(std::move(work));
}

void EventLoop::call(const std::function<void()>& work) {
  std::packaged_task<void()> task(work);
  const std::future<void> done = task.get_future();
  post(std::move(task));
  done.wait();
}

void EventLoop::run() {
  std::array<epoll_event, 256> events{};
  while (!stopping_) {
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), milliseconds_to_wait());
    woke_at_ = Clock::now();
    for (undelivered_ = std::span(events).first(std::max(count, 0)); !undelivered_.empty();) {
      const epoll_event event = undelivered_.front();
      undelivered_ = undelivered_.subspan(1);
      if (event.data.ptr == nullptr) {
        run_posted();
      } else if (event.events != 0) {
        static_cast<Watcher*>(event.data.ptr)->on_events(event.events);
      }
      if (undelivered_.empty() || deferred_.size() >= max_deferred) run_deferred();
    }
    run_timers();
  }
}

// The list may grow meanwhile.
void EventLoop::run_deferred() {
  for (size_t next = 0; next < deferred_.size(); ++next) std::exchange(deferred_[next], nullptr).resume();
  deferred_.clear();
}

void EventLoop::run_posted() {
  std::unique_lock lock(mutex_);
  auto all = std::exchange(posted_, {});
  lock.unlock();
  for (auto& work : all) work();
}

void EventLoop::run_timers() {
  while (!timers_.empty() && timers_.begin()->first <= woke_at_) {
    Watcher* watcher = timers_.extract(timers_.begin()).value().second;
    watcher->due_ = TimePoint::max();
    watcher->on_time();
  }
}

int EventLoop::milliseconds_to_wait() const {
  if (timers_.empty()) return -1;
  const Duration left = std::clamp<Duration>(timers_.begin()->first - woke_at_, 0s, 1h);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

}  // namespace davit::http
