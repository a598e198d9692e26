// Keys that need attention. A key waits at most once, and is never in the hands of two workers.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>

#include "base/object.hpp"

namespace davit::kube {

class WorkQueue {
 public:
  // If the key is already waiting, the earlier time holds.
  void add(const ObjectKey& key, Duration delay = 0s);
  // Waits for a key that is due. Empty once `stop` is requested. Each key taken must be given to `done`.
  std::optional<ObjectKey> take(const std::stop_token& stop);
  void done(const ObjectKey& key);

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<ObjectKey, TimePoint> waiting_;
  // The waiting keys that no worker holds, soonest first.
  std::set<std::pair<TimePoint, ObjectKey>> schedule_;
  std::set<ObjectKey> taken_;
  std::uint64_t changes_ = 0;
};

}  // namespace davit::kube
