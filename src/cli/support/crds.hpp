// The CRDs that Davit needs on a cluster, and whose they are. The projects whose APIs it implements may have installed
// their own, which Davit works with and never changes.
#pragma once

#include "kube/client.hpp"

namespace davit::cli {

inline const kube::Resource crds{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions",
                                 false};

struct ServedApis {
  bool endpoints = true;
  bool pools = true;
  bool variants = true;
  bool caches = true;
  bool instances = true;
  // For a cluster that has neither CRD of the experimental InferencePool.
  std::string pool_plural = "llmserverpools";
};

struct Crd {
  // As this Davit defines it.
  Json wanted;
  // Null if the cluster has none.
  Json present;

  // Whether the cluster's definition is one that some Davit wrote, and that nobody has replaced since.
  [[nodiscard]] bool is_davits() const;
  // The namespace of the install that upgrades it; empty if any may.
  [[nodiscard]] std::string installer() const;
};

Result<std::vector<Crd>> find_crds(const kube::Client& client, const ServedApis& apis);
// Creates those that are absent and upgrades those of the install in `own_ns`. It returns once they can be used.
Result<> install_crds(const kube::Client& client, const ServedApis& apis, const std::string& own_ns);

}  // namespace davit::cli
