// The caches, node groups and nodes that there are, for the controllers that need to know.
#pragma once

#include <list>

#include "api/model_cache.hpp"
#include "kube/caches.hpp"
#include "weights/needs.hpp"

namespace davit::controllers::cache {

// In a pod's spec.
inline constexpr std::string_view required_nodes =
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";

// A cache, as something that mounts it sees it.
struct Match {
  api::ModelCache cache;
  std::string group;
  // What the user's URI adds to the cache's.
  std::string rest;

  // KServe's name for the claim.
  [[nodiscard]] std::string claim() const { return cache.key.name + '-' + group; }
  // A pod cannot follow a claim to another copy, as when a cache is given credentials, so each copy has its own.
  [[nodiscard]] std::string endpoint_claim() const { return claim() + (cache.is_private() ? ".private" : ""); }
  // For a pod. The one machine keeps caches below `local_root`, which is empty on a cluster.
  [[nodiscard]] Json volume(const std::string& name, const fs::path& local_root) const;
  // The labels and annotations that say so, as metadata.
  [[nodiscard]] Json marks(const std::string& claim_name) const;
};

// Safe to share between threads.
class Catalogue {
 public:
  // Until it is destroyed, `on_change` is told every cache, group, resolved listing and node that changes.
  using Subscription = std::shared_ptr<void>;

  struct Request {
    // Its namespace and annotations count.
    const Json& user;
    std::string uri;
    // What bears the marks of the cache that it mounts now, if any.
    const Json& marked;
    // A running model gains nothing by moving to a cache that has no copy yet.
    bool needs_copy = false;
    // The NodeSelector that its pods require; may be null.
    Json node_selector;
    weights::Needs needs;
  };

  // Without nodes there is this machine, which every group picks. Resolved listings are in `agent_namespace`.
  Catalogue(const kube::Client& client, bool has_nodes, const std::string& agent_namespace);

  [[nodiscard]] Subscription subscribe(std::function<void(const Json&)> on_change);
  [[nodiscard]] std::vector<const kube::Cache*> watches() const;

  [[nodiscard]] const kube::Caches& caches() const { return caches_; }
  [[nodiscard]] const kube::Cache& groups() const { return groups_; }
  [[nodiscard]] const kube::Cache& listings() const { return listings_; }
  // Says which of its source's files a cache does without. Empty if none, or if that is not known yet.
  [[nodiscard]] std::string describe_left_out(const api::ModelCache& cache) const;
  [[nodiscard]] std::vector<kube::Object> nodes() const;
  [[nodiscard]] std::vector<kube::Object> members_of(const Json& group) const;

  // A user keeps the cache that it has while that suits. Otherwise its namespace's come first, and then the oldest.
  // No cache suits that has left out a file which the user needs.
  [[nodiscard]] std::optional<Match> match(const Request& request) const;

 private:
  void notify(const Json& object) const;
  [[nodiscard]] std::optional<Match> match_one(const Request& request, const Json& object, bool is_kept) const;

  mutable std::mutex mutex_;
  std::list<std::function<void(const Json&)>> subscribers_;
  kube::Caches caches_;
  kube::Cache groups_;
  kube::Cache listings_;
  kube::Caches nodes_;
};

}  // namespace davit::controllers::cache
