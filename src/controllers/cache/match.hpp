// A cache that suits a user, and the volume, labels and annotations by which the user mounts it.
#pragma once

#include "api/model_cache.hpp"

namespace davit::controllers::cache {

// In a pod's spec.
inline constexpr std::string_view required_nodes =
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";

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
  [[nodiscard]] Json mount_metadata(const std::string& claim_name) const;
};

// The cache that a user mounts now, if any.
struct CurrentMount {
  ObjectKey cache;
  std::string claim;
  // The NodeSelector that its pods required when it was chosen; may be null.
  Json node_selector;

  // Of an object in `ns` that may bear what `mount_metadata` gave.
  static CurrentMount of(const std::string& ns, const api::ObjectMeta& metadata);
  static CurrentMount of_template(const std::string& ns, const Json& pod_template);
};

}  // namespace davit::controllers::cache
