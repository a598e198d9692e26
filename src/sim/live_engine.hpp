// The engine model, run against the real clock for callers on many threads.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/metrics.hpp"
#include "sim/engine.hpp"

namespace davit::sim {

class LiveEngine {
 public:
  // One job's output. Destroying it cancels what is left.
  class Generation {
   public:
    Generation(LiveEngine& engine, Job job);
    Generation(const Generation&) = delete;
    Generation& operator=(const Generation&) = delete;
    ~Generation();

    // How many tokens there are, once there are more than `seen` or `timeout` has passed.
    std::uint64_t await_more_than(std::uint64_t seen, Duration timeout);
    [[nodiscard]] std::uint64_t id() const { return id_; }
    [[nodiscard]] std::uint64_t cached_tokens() const;

   private:
    friend class LiveEngine;

    LiveEngine& engine_;
    std::uint64_t id_ = 0;
    TimePoint began_ = Clock::now();
    std::uint64_t tokens_ = 0;
    std::uint64_t cached_tokens_ = 0;
    std::condition_variable advanced_;
  };

  explicit LiveEngine(Profile profile);

  // Under vLLM's names.
  [[nodiscard]] std::string metrics_page(const std::string& model) const;

 private:
  void run(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::condition_variable_any submitted_;
  Engine engine_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Generation*> generations_;
  metrics::LatencyHistogram time_to_first_token_;
  std::jthread thread_;
};

}  // namespace davit::sim
