// One pod's life on this machine: its init containers in turn, then the rest together, until it is told to stop.
#pragma once

#include <list>
#include <thread>

#include "standalone/pods/container_runner.hpp"

namespace davit::standalone {

class PodWorker {
 public:
  // `on_change` is called, on any thread, when `status` or `has_finished` may give something new.
  PodWorker(PodSandbox sandbox, std::function<void()> on_change);

  [[nodiscard]] const PodSandbox& sandbox() const { return sandbox_; }
  // The times of those conditions in `before` that have not changed are kept.
  [[nodiscard]] Json status(const api::Conditions& before, WallTime now) const;

  // A later call can only bring `kill_at` forward.
  void stop(TimePoint kill_at);
  // Whether every process has ended.
  [[nodiscard]] bool has_finished() const { return finished_; }

 private:
  void run(const std::stop_token& stop);
  bool initialise(std::vector<std::jthread>& sidecars, const std::stop_token& stop);

  PodSandbox sandbox_;
  std::function<void()> on_change_;
  WallTime started_ = WallClock::now();
  std::atomic<TimePoint> kill_at_ = TimePoint::max();
  std::list<ContainerRunner> init_containers_;
  std::list<ContainerRunner> containers_;
  std::atomic<bool> initialised_ = false;
  std::atomic<bool> succeeded_ = true;
  std::atomic<bool> finished_ = false;
  std::jthread thread_;
};

}  // namespace davit::standalone
