// Keeps every InferenceEndpointConfig's children and status true to its spec.
#pragma once

#include "controllers/adapters/loader.hpp"
#include "controllers/autoscaler_reports.hpp"
#include "controllers/endpoint/advisories.hpp"
#include "controllers/endpoint/capture_reports.hpp"
#include "controllers/endpoint/converger.hpp"
#include "controllers/endpoint/crash_reports.hpp"
#include "controllers/endpoint/eviction_reports.hpp"
#include "controllers/endpoint/stalled_pod_replacer.hpp"
#include "controllers/endpoint/start_reports.hpp"
#include "controllers/exposure/controller.hpp"

namespace davit::controllers::endpoint {

// Works from construction on.
class Controller {
 public:
  // Without a registry, no endpoint mounts a cache.
  Controller(const kube::Client& client, Options options, exposure::Options exposure_options,
             AutoscalerReports& autoscaler_reports, EngineKeys& keys, cache::ModelCacheIndex* cache_index);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

 private:
  void on_endpoint_change(const api::EndpointConfig& config);
  void on_cache_change(const cache::ModelCacheIndex::Change& change);
  [[nodiscard]] std::vector<const kube::Informer*> watches() const;

  void forget(const ObjectKey& key);
  Result<> reconcile(const ObjectKey& key);
  Result<ObservedRoles> observe(const api::EndpointConfig& config);
  void follow_rollout(const ObjectKey& key, const RolloutState& rollout, const Observed& observed);
  Result<> follow_drain(const api::EndpointConfig& config, const Observed& observed);
  [[nodiscard]] EndpointConfigs sharing_names_with(const api::EndpointConfig& config) const;
  Result<> report(const api::EndpointConfig& config, const ReconcileResult& result, const ObservedRoles& roles,
                  exposure::Report exposure_report);

  const kube::Client& client_;
  Options options_;
  AutoscalerReports& autoscaler_reports_;
  const cache::ModelCacheIndex* cache_index_;
  kube::WorkQueue queue_;
  kube::WorkQueue pod_queue_;
  CrashReports crash_reports_{client_};
  EvictionReports eviction_reports_{client_};
  StartReports starts_{client_, options_.has_nodes, std::bind_front(&kube::WorkQueue::add, &queue_)};
  kube::Cache<api::EndpointConfig> endpoints_;
  kube::Cache<api::Pod> pods_;
  Converger converger_;
  StalledPodReplacer stalled_pod_replacer_;
  adapters::Loader adapters_;
  CaptureReports capture_reports_;
  exposure::Controller exposure_;
  cache::ModelCacheIndex::Subscription subscription_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::endpoint
