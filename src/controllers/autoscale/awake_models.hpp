// The models that a round must size. One whose endpoints all sleep, with nothing to poll, is left out until a request
// or a change wakes it, so that thousands of them cost a round nothing.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "base/object.hpp"

namespace davit::controllers::autoscale {

// Safe to share between threads. A model's key is its namespace and its name.
class AwakeModels {
 public:
  void wake(const ObjectKey& model);
  void note_change(const ObjectKey& endpoint, const ObjectKey& model);

  struct Snapshot {
    std::set<ObjectKey> models;
    // Those that have changed since the last call.
    std::set<ObjectKey> endpoints;
  };
  Snapshot take();
  // To be called each second for each. True if that has put it to sleep.
  bool note_second(const ObjectKey& model, bool is_idle);

 private:
  std::mutex mutex_;
  // With the seconds for which each has been idle.
  std::map<ObjectKey, int> idle_seconds_;
  std::set<ObjectKey> changed_;
};

}  // namespace davit::controllers::autoscale
