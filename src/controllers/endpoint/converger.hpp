// Brings the children of one endpoint up to date with its spec: a Deployment for each role, and what those rely on.
#pragma once

#include "controllers/autoscaler_reports.hpp"
#include "controllers/children.hpp"
#include "controllers/endpoint/image_cache.hpp"
#include "controllers/endpoint/size_resolver.hpp"
#include "controllers/endpoint/source_resolver.hpp"
#include "controllers/endpoint/state.hpp"
#include "controllers/endpoint/supporting_objects.hpp"
#include "kube/work_queue.hpp"

namespace davit::controllers::endpoint {

kube::Query children_query(const Options& options);

// Safe to share between threads that work on different endpoints.
class Converger {
 public:
  // An endpoint's key goes into `queue` when a child changes, or a look-up ends. `cache_index` may be null.
  Converger(const kube::Client& client, const Options& options, kube::WorkQueue& queue,
            const AutoscalerReports& autoscaler_reports, const cache::ModelCacheIndex* cache_index);

  [[nodiscard]] const kube::Informer& deployments() const { return deployments_.cache(); }
  // From the cache. `pods` are all the endpoint's.
  [[nodiscard]] ObservedRoles observe(const api::ObjectMeta& endpoint, const api::Pods& pods) const;

  // `observed` and `result` follow what it writes.
  Result<> converge(const api::EndpointConfig& config, ObservedRoles& observed, ReconcileResult& result);
  // For an endpoint that is being deleted.
  [[nodiscard]] Result<> remove_deployments(const api::EndpointConfig& config, const ObservedRoles& observed) const;
  // What the garbage collector would leave, and what is remembered. `config` is null once the endpoint is gone.
  Result<> clean_up(const ObjectKey& key, const api::EndpointConfig* config);

 private:
  // One Deployment, on its way from what it is to what it should be.
  struct Change {
    Inputs inputs;
    Observed& observed;
    kube::Object live;
    RolloutState before;
    RolloutState after;
  };

  Result<Change> begin_change(Inputs inputs, Observed& observed) const;
  Result<bool> choose_cache(Change& change, const Observed& all, ReconcileResult& result);
  Result<bool> complete_for_templates(Change& decode, std::optional<Change>& prefill, ReconcileResult& result);
  Result<> advance(Change& change, const Change* partner);
  Result<> write(Change& change);
  Result<> finish_caches(const Inputs& inputs, ReconcileResult& result);
  [[nodiscard]] Result<> remove_deployment(const Observed& observed) const;

  const kube::Client& client_;
  const Options& options_;
  kube::WorkQueue& queue_;
  const AutoscalerReports& autoscaler_reports_;
  const cache::ModelCacheIndex* cache_index_;
  SourceResolver resolver_;
  // Null without nodes, where no disk is requested.
  std::unique_ptr<SizeResolver> sizes_;
  Children deployments_;
  SupportingObjects supporting_objects_;
  // Null where no image is run.
  std::unique_ptr<ImageCaches> image_caches_;
};

}  // namespace davit::controllers::endpoint
