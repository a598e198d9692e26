// Gives each Instance its pod, its Service and its host key, and keeps its status true.
#pragma once

#include "api/pod.hpp"
#include "controllers/instance/artifact_controller.hpp"
#include "controllers/instance/backing_objects.hpp"
#include "controllers/instance/host_access.hpp"
#include "controllers/instance/services.hpp"
#include "controllers/instance/sizing.hpp"
#include "controllers/instance/type_controller.hpp"

namespace davit::controllers::instance {

// Works from construction on, and so do the controllers of the kinds that Instances refer to.
class Controller {
 public:
  // The registry is null where caches are not served.
  Controller(const kube::Client& client, Options options, const cache::ModelCacheIndex* cache_index);

 private:
  [[nodiscard]] std::vector<const kube::Informer*> informers(const cache::ModelCacheIndex* cache_index) const;
  Result<> reconcile(const ObjectKey& key);
  void revisit_artifacts(const ObjectKey& key, const api::Instance* instance);
  [[nodiscard]] Result<> admit(const api::Instance& instance) const;
  [[nodiscard]] Result<Sizing> size(const api::Instance& instance) const;
  [[nodiscard]] Result<> start(const api::Instance& instance, const Sizing& sizing) const;
  [[nodiscard]] Result<> check_references(const api::Instance& instance) const;
  // Null unless there is one of the Instance's name that is its own.
  [[nodiscard]] api::PodPtr pod_of(const api::Instance& instance) const;
  // Removes the pod if it has ended, is out of date, or the Instance is stopped.
  Result<> reconcile_pod(const api::Instance& instance, const api::Pod& pod);
  [[nodiscard]] Result<> update_status(const api::Instance& instance, const Result<>& outcome,
                                       const std::string& note) const;

  const kube::Client& client_;
  Options options_;
  kube::WorkQueue queue_;
  // By Instance, as last seen. It belongs to the loop's one worker.
  std::map<ObjectKey, std::vector<ObjectKey>> artifacts_used_;
  kube::Cache<api::Instance> instances_;
  kube::Cache<api::Pod> pods_;
  Services services_;
  HostAccessRecords host_records_;
  Settings settings_;
  TypeController types_;
  ArtifactController artifacts_;
  BackingObjects backing_objects_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::instance
