#include "controllers/autoscale/call_pool.hpp"

#include <algorithm>

#include "base/catching.hpp"

namespace davit::controllers::autoscale {
namespace {

// The workers are taken to be stuck when calls wait, and none has begun for this long.
constexpr Duration stuck_after = 10ms;

}  // namespace

CallPool::CallPool(size_t width, std::function<void()> on_done)
    : width_(width), on_done_(std::move(on_done)), supervisor_(std::bind_front(&CallPool::supervise, this)) {}

void CallPool::post(std::string group, std::function<void()> call) {
  if (const std::scoped_lock lock(mutex_); queue_.size() >= max_posted) return;
  std::ignore = start(std::move(group), [call = std::move(call)](const std::stop_token& /*stop*/) { call(); });
}

void CallPool::hurry(std::set<std::string> subjects) {
  const std::scoped_lock lock(mutex_);
  if (subjects == hurried_subjects_) return;
  hurried_subjects_ = std::move(subjects);
  queue_.sort([this](const Job& one, const Job& other) { return is_hurried(one) && !is_hurried(other); });
}

void CallPool::announce(const std::string& subject) {
  if (const std::scoped_lock lock(mutex_); !hurried_subjects_.contains(subject)) return;
  if (on_done_) on_done_();
}

void CallPool::enqueue(Job job) {
  const std::scoped_lock lock(mutex_);
  const auto hurried = std::bind_front(&CallPool::is_hurried, this);
  const auto place = hurried(job) ? std::ranges::find_if_not(queue_, hurried) : queue_.end();
  queue_.insert(place, std::move(job));
  changed_.notify_one();
}

void CallPool::supervise(const std::stop_token& stop) {
  // Declared before the lock, since its end awaits workers that need that.
  std::list<std::future<void>> threads;
  std::unique_lock lock(mutex_);
  const auto can_add_worker = [this] { return workers_ < max_threads && next_job() != queue_.end(); };
  while (changed_.wait(lock, stop, can_add_worker) && !stop.stop_requested()) {
    const std::uint64_t begun = jobs_begun_;
    changed_.wait_for(lock, stop, stuck_after, [this] { return workers_ < width_; });
    if ((workers_ >= width_ && jobs_begun_ != begun) || !can_add_worker()) continue;

    threads.remove_if(has_ended<std::future<void>>);
    if (catching([&] { threads.push_back(std::async(std::launch::async, &CallPool::work, this, stop)); })) {
      ++workers_;
      changed_.wait(lock, stop, [&, before = jobs_begun_] { return jobs_begun_ != before; });
    } else {
      // A model must wake even when the system refuses a thread.
      run_next(lock, stop);
    }
  }
}

void CallPool::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested() && next_job() != queue_.end()) run_next(lock, stop);
  --workers_;
  changed_.notify_one();
}

bool CallPool::is_hurried(const Job& job) const {
  return job.priority.is_hurried || hurried_subjects_.contains(job.priority.subject);
}

std::list<CallPool::Job>::iterator CallPool::next_job() {
  return std::ranges::find_if(queue_, [this](const Job& job) {
    const auto running = running_by_group_.find(job.group);
    return running == running_by_group_.end() || running->second < max_threads_for_group;
  });
}

void CallPool::run_next(std::unique_lock<std::mutex>& lock, const std::stop_token& stop) {
  const auto next = next_job();
  const Job job = std::move(*next);
  queue_.erase(next);
  ++running_by_group_[job.group];
  ++jobs_begun_;
  changed_.notify_one();
  lock.unlock();
  job.run(stop);
  lock.lock();
  if (on_done_ && is_hurried(job)) {
    lock.unlock();
    on_done_();
    lock.lock();
  }
  if (--running_by_group_[job.group] == 0) running_by_group_.erase(job.group);
}

}  // namespace davit::controllers::autoscale
