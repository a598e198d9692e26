// Reads each serving engine's metrics. An engine can pass its probes and yet do no work, as after a CUDA error, so one
// that has requests and makes no progress is replaced, whether its own gauges show that or the gateways report it.
#pragma once

#include <mutex>

#include "controllers/engine_keys.hpp"
#include "controllers/scaling_board.hpp"
#include "engines/metrics.hpp"
#include "kube/control_loop.hpp"

namespace davit::controllers::endpoint {

class StallTimer {
 public:
  // For how long the engine has had work and done none of it. An unknown reading starts the count again.
  Duration observe(const engines::Reading& reading, TimePoint now);

 private:
  std::optional<double> progress_;
  TimePoint since_;
};

class EngineWatch {
 public:
  // `on_news` is told each endpoint whose `error_of` may have changed.
  EngineWatch(const kube::Client& client, kube::WorkQueue& pods_due, const kube::Cache& endpoints,
              const kube::Cache& pods, const ScalingBoard& board, const EngineKeys& keys,
              std::function<void(const ObjectKey&)> on_news);

  // Why the metrics of one of these pods cannot be read; empty if all can.
  [[nodiscard]] std::string error_of(const std::vector<kube::Object>& pods) const;

 private:
  struct Entry {
    StallTimer timer;
    TimePoint due;
    std::string error;
    bool has_announced_stall = false;
  };

  Result<> check(const ObjectKey& key, const std::stop_token& stop);
  [[nodiscard]] Result<> heed_gateways(const Json& pod, const Json& endpoint, Entry& entry) const;
  [[nodiscard]] Result<> replace(const Json& pod, const Json& endpoint, Duration limit) const;

  const kube::Client& client_;
  kube::WorkQueue& queue_;
  const kube::Cache& endpoints_;
  const kube::Cache& pods_;
  const ScalingBoard& board_;
  const EngineKeys& keys_;
  std::function<void(const ObjectKey&)> on_news_;
  mutable std::mutex mutex_;
  std::map<ObjectKey, Entry> entries_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::endpoint
