// Reads each serving engine's metrics. An engine can pass its probes and yet do no work, as after a CUDA error, so one
// that has requests and makes no progress is replaced, whether its own gauges show that or the gateways report it.
#pragma once

#include <mutex>

#include "api/endpoint_config.hpp"
#include "controllers/autoscaler_reports.hpp"
#include "controllers/engine_keys.hpp"
#include "engines/metrics.hpp"
#include "kube/control_loop.hpp"

namespace davit::controllers::endpoint {

class StallTimer {
 public:
  // For how long the engine has had work and done none of it. An unknown reading starts the count again.
  Duration observe(const engines::EngineMetrics& reading, TimePoint now);

 private:
  std::optional<double> progress_;
  TimePoint since_;
};

class StalledPodReplacer {
 public:
  // `on_change` is told each endpoint whose `error_of` may have changed.
  StalledPodReplacer(const kube::Client& client, kube::WorkQueue& pod_queue,
                     const kube::Cache<api::EndpointConfig>& endpoints, const kube::Cache<api::Pod>& pods,
                     const AutoscalerReports& autoscaler_reports, const EngineKeys& keys,
                     std::function<void(const ObjectKey&)> on_change);

  // Why the metrics of one of these pods cannot be read; empty if all can.
  [[nodiscard]] std::string error_of(const api::Pods& pods) const;

 private:
  struct Entry {
    StallTimer timer;
    TimePoint due;
    std::string error;
    bool has_announced_stall = false;
  };

  Result<> check(const ObjectKey& key, const std::stop_token& stop);
  [[nodiscard]] Result<> check_reported_stall(const api::Pod& pod, const api::EndpointConfig& config,
                                              Entry& entry) const;
  [[nodiscard]] Result<> replace(const api::Pod& pod, const api::EndpointConfig& config, Duration limit) const;

  const kube::Client& client_;
  kube::WorkQueue& queue_;
  const kube::Cache<api::EndpointConfig>& endpoints_;
  const kube::Cache<api::Pod>& pods_;
  const AutoscalerReports& autoscaler_reports_;
  const EngineKeys& keys_;
  std::function<void(const ObjectKey&)> on_change_;
  mutable std::mutex mutex_;
  std::map<ObjectKey, Entry> entries_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::endpoint
