#include "kube/work_queue.hpp"

namespace davit::kube {

void WorkQueue::add(const ObjectKey& key, Duration delay) {
  const TimePoint due = Clock::now() + delay;
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = waiting_.try_emplace(key, due);
  if (!is_new && entry->second <= due) return;
  schedule_.erase({entry->second, key});
  entry->second = due;
  if (taken_.contains(key)) return;
  schedule_.emplace(due, key);
  ++changes_;
  changed_.notify_all();
}

std::optional<ObjectKey> WorkQueue::take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const TimePoint due = schedule_.empty() ? Clock::now() + 1h : schedule_.begin()->first;
    if (due > Clock::now()) {
      changed_.wait_until(lock, stop, due, [this, seen = changes_] { return changes_ != seen; });
      continue;
    }
    ObjectKey key = std::move(schedule_.extract(schedule_.begin()).value().second);
    waiting_.erase(key);
    taken_.insert(key);
    return key;
  }
  return std::nullopt;
}

void WorkQueue::done(const ObjectKey& key) {
  const std::scoped_lock lock(mutex_);
  taken_.erase(key);
  if (const auto again = waiting_.find(key); again != waiting_.end()) {
    schedule_.emplace(again->second, key);
    ++changes_;
    changed_.notify_all();
  }
}

}  // namespace davit::kube
