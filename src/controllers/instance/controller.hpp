// Gives each Instance its pod, its Service and its host key, and keeps its status true.
#pragma once

#include "controllers/instance/artifact_controller.hpp"
#include "controllers/instance/backing_objects.hpp"
#include "controllers/instance/host_access.hpp"
#include "controllers/instance/sizing.hpp"
#include "controllers/instance/type_controller.hpp"

namespace davit::controllers::instance {

// Works from construction on, and so do the controllers of the kinds that Instances refer to.
class Controller {
 public:
  // The catalogue is null where caches are not served.
  Controller(const kube::Client& client, Options options, const cache::Catalogue* catalogue);

 private:
  [[nodiscard]] std::vector<const kube::Cache*> watches(const cache::Catalogue* catalogue) const;
  Result<> reconcile(const ObjectKey& key);
  void revisit_artifacts(const ObjectKey& key, const kube::Object& instance);
  [[nodiscard]] Result<> admit(const Json& instance) const;
  [[nodiscard]] Result<Sizing> size(const Json& instance) const;
  [[nodiscard]] Result<> start(const Json& instance, const Sizing& sizing) const;
  [[nodiscard]] Result<> check_references(const Json& instance) const;
  [[nodiscard]] Result<Json> ensure_service(const Json& instance) const;
  [[nodiscard]] Result<std::string> ensure_host_key(const Json& instance) const;
  [[nodiscard]] Result<> report(const Json& instance, const Result<>& outcome, const std::string& note) const;

  const kube::Client& client_;
  Options options_;
  kube::WorkQueue queue_;
  // By Instance, as last seen. It belongs to the loop's one worker.
  std::map<ObjectKey, Strings> artifacts_used_;
  kube::Cache instances_;
  kube::Cache pods_;
  kube::Cache services_;
  HostAccessRecords host_records_;
  Settings settings_;
  TypeController types_;
  ArtifactController artifacts_;
  BackingObjects backing_objects_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::instance
