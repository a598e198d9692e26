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
    // It counts as waiting from now on.
    explicit Generation(LiveEngine& engine);
    Generation(const Generation&) = delete;
    Generation& operator=(const Generation&) = delete;
    ~Generation();

    // `finish_reason` is what it counts under if it runs to its end.
    void start(Job job, std::string_view finish_reason);
    // How many tokens there are, once there are more than `seen` or `timeout` has passed.
    std::uint64_t await_more_than(std::uint64_t seen, Duration timeout);
    [[nodiscard]] std::uint64_t cached_tokens() const;
    [[nodiscard]] std::uint64_t prompt_tokens() const { return prompt_tokens_; }

   private:
    friend class LiveEngine;

    LiveEngine& engine_;
    // Zero until it starts.
    std::uint64_t id_ = 0;
    std::uint64_t prompt_tokens_ = 0;
    // Of the prompt, those that came from another engine.
    std::uint64_t fetched_tokens_ = 0;
    std::string finish_reason_;
    TimePoint began_ = Clock::now();
    std::uint64_t tokens_ = 0;
    std::uint64_t cached_tokens_ = 0;
    std::condition_variable advanced_;
  };

  explicit LiveEngine(Profile profile);

  [[nodiscard]] const Profile& profile() const { return engine_.profile(); }
  [[nodiscard]] std::uint64_t cached_tokens(const Job& job) const;
  // Under vLLM's names. As there, the numbers change only when a step ends.
  void write_metrics(metrics::TextEncoder& page, const metrics::Labels& labels) const;

 private:
  struct Stats {
    size_t running = 0;
    size_t waiting = 0;
    double cache_usage = 0;
    Counters counters;
  };

  void run(const std::stop_token& stop);
  void on_jobs_changed();
  void deliver(const Token& token);
  [[nodiscard]] Stats stats() const;

  mutable std::mutex mutex_;
  std::condition_variable_any submitted_;
  Engine engine_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Generation*> generations_;
  size_t unstarted_ = 0;
  bool is_in_step_ = false;
  Stats published_;
  // Of the prompts that have led to a token.
  std::uint64_t prompt_tokens_ = 0;
  std::uint64_t cached_tokens_ = 0;
  std::uint64_t fetched_tokens_ = 0;
  // The share of `Counters::cached_tokens` that this engine's own cache did not hold.
  std::uint64_t remote_hits_ = 0;
  std::map<std::string, std::uint64_t> finished_{{"length", 0}, {"stop", 0}};
  metrics::LatencyHistogram time_to_first_token_;
  std::jthread thread_;
};

}  // namespace davit::sim
