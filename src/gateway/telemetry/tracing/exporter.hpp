// Sends spans to a collector over OTLP, in batches and on a thread of its own. No request ever waits for it.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "base/metrics.hpp"
#include "gateway/telemetry/tracing/span.hpp"
#include "gateway/telemetry/tracing/trace_options.hpp"

namespace davit::gateway::tracing {

class Exporter {
 public:
  // `options` must outlive it. When it is destroyed, it tries briefly to send what is left.
  explicit Exporter(const Options& options);

  // The span is dropped if the queue is full.
  void add(std::shared_ptr<const Span> span);
  void write(metrics::TextEncoder& page) const;

 private:
  using Batch = std::vector<std::shared_ptr<const Span>>;

  void run(const std::stop_token& stop);
  Batch next_batch(const std::stop_token& stop);
  [[nodiscard]] Result<> send(const Batch& batch, Duration timeout, const std::stop_token& stop) const;

  const Options& options_;
  http::Client transport_;
  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::deque<std::shared_ptr<const Span>> queue_;
  size_t queued_bytes_ = 0;
  std::atomic<std::uint64_t> exported_ = 0;
  std::atomic<std::uint64_t> dropped_ = 0;
  std::jthread thread_;
};

}  // namespace davit::gateway::tracing
