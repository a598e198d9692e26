// The loop that every controller shares: it waits for its caches, reconciles the keys of a queue, and backs off on
// errors. Declare it after the queue and the caches, so that it stops first.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "kube/cache.hpp"
#include "kube/work_queue.hpp"

namespace davit::kube {

class ControlLoop {
 public:
  struct Options {
    // For the log.
    std::string name;
    std::vector<const Informer*> caches;
    std::function<Result<>(const ObjectKey&, const std::stop_token&)> reconcile;
    size_t workers = 1;
  };

  ControlLoop(WorkQueue& queue, Options options);
  ~ControlLoop();

 private:
  void work(const std::stop_token& stop);

  WorkQueue& queue_;
  Options options_;
  std::mutex mutex_;
  std::map<ObjectKey, Backoff> failing_;
  std::vector<std::jthread> workers_;
};

}  // namespace davit::kube
