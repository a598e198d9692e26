// Resolves ModelArtifacts, and has those on a hub delivered by a cache once an Instance wants them.
#pragma once

#include "api/instance.hpp"
#include "api/model_artifact.hpp"
#include "controllers/cache/model_cache_index.hpp"
#include "controllers/instance/options.hpp"
#include "kube/background_lookups.hpp"
#include "kube/simple_controller.hpp"

namespace davit::controllers::instance {

struct ModelVolume {
  // A pod's volume, without its name.
  Json source;
  std::string sub_path;
  // Whether the pod must wait for its node's copy.
  bool is_cached = false;
};

class ArtifactController {
 public:
  // `instances` is indexed by the artifacts' keys. The registry is null where caches are not served.
  ArtifactController(const kube::Client& client, const Options& options, const kube::Cache<api::Instance>& instances,
                     const cache::ModelCacheIndex* cache_index,
                     std::function<void(const api::ModelArtifact&)> on_change);

  // `placement` is the NodeSelectorTerm of the pod that will mount it. Fails with Code::conflict while it must wait.
  [[nodiscard]] Result<ModelVolume> volume_for(const ObjectKey& key, const Json& placement) const;
  void revisit(const ObjectKey& key) { loop_.revisit(key); }
  [[nodiscard]] const kube::Cache<api::ModelArtifact>& cache() const { return loop_.cache(); }

 private:
  [[nodiscard]] Result<Duration> reconcile(const api::ModelArtifact& artifact);
  // Null while the hub is being asked.
  [[nodiscard]] Result<Json> resolve(const api::ModelArtifact& artifact);
  [[nodiscard]] Result<Json> ask_hub(const api::ModelArtifact& artifact, const std::stop_token& stop) const;
  [[nodiscard]] Result<std::string> read_token(const api::ModelArtifact& artifact) const;
  [[nodiscard]] Result<std::string> choose_group(const api::ModelArtifact& artifact, const Json& placement) const;
  [[nodiscard]] Result<cache::Match> ensure_cache(const api::ModelArtifact& artifact, const Json& placement) const;

  const kube::Client& client_;
  const Options& options_;
  const kube::Cache<api::Instance>& instances_;
  const cache::ModelCacheIndex* cache_index_;
  kube::BackgroundLookups lookups_{[](const ObjectKey& /*key*/) {}};
  kube::SimpleController<api::ModelArtifact> loop_;
};

}  // namespace davit::controllers::instance
