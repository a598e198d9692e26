// Where a kind of object lives in the API.
#pragma once

#include <string>
#include <string_view>

#include "base/object.hpp"

namespace davit::kube {

struct Resource {
  std::string api_version;
  std::string kind;
  std::string plural;
  bool namespaced = true;
  // Every version of the kind that the server has; empty unless the server was asked.
  Strings versions;

  // Without a name it is the collection's path, and without a namespace too, that of all namespaces.
  [[nodiscard]] std::string path(const ObjectKey& key, std::string_view subresource = {}) const;
  // An object with nothing but its type and name.
  [[nodiscard]] Json stub(const ObjectKey& key) const;
};

// The pieces of a request that narrow a list or a watch. Empty ones select everything.
struct Query {
  std::string ns;
  std::string labels;
  std::string fields;
};

inline const Resource config_maps{"v1", "ConfigMap", "configmaps"};
inline const Resource daemon_sets{"apps/v1", "DaemonSet", "daemonsets"};
inline const Resource deployments{"apps/v1", "Deployment", "deployments"};
inline const Resource disruption_budgets{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"};
inline const Resource endpoint_configs{"inference.sagemaker.aws.amazon.com/v1", "InferenceEndpointConfig",
                                       "inferenceendpointconfigs"};
inline const Resource endpoint_slices{"discovery.k8s.io/v1", "EndpointSlice", "endpointslices"};
inline const Resource events{"v1", "Event", "events"};
inline const Resource leases{"coordination.k8s.io/v1", "Lease", "leases"};
inline const Resource local_model_nodes{"serving.kserve.io/v1alpha1", "LocalModelNode", "localmodelnodes", false};
inline const Resource namespaces{"v1", "Namespace", "namespaces", false};
inline const Resource network_policies{"networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"};
inline const Resource node_groups{"serving.kserve.io/v1alpha1", "LocalModelNodeGroup", "localmodelnodegroups", false};
inline const Resource nodes{"v1", "Node", "nodes", false};
inline const Resource pods{"v1", "Pod", "pods"};
inline const Resource runtime_classes{"node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false};
inline const Resource secrets{"v1", "Secret", "secrets"};
inline const Resource service_accounts{"v1", "ServiceAccount", "serviceaccounts"};
inline const Resource services{"v1", "Service", "services"};
inline const Resource storage_containers{"serving.kserve.io/v1alpha1", "ClusterStorageContainer",
                                         "clusterstoragecontainers", false};
inline const Resource volume_claims{"v1", "PersistentVolumeClaim", "persistentvolumeclaims"};
inline const Resource volumes{"v1", "PersistentVolume", "persistentvolumes", false};
inline const std::vector<Resource> model_cache_kinds{
    {"serving.kserve.io/v1alpha1", "LocalModelCache", "localmodelcaches", false},
    {"serving.kserve.io/v1alpha1", "LocalModelNamespaceCache", "localmodelnamespacecaches"}};

inline const Resource instances{"worker.gpustack.ai/v1", "Instance", "instances"};
inline const Resource instance_types{"worker.gpustack.ai/v1", "InstanceType", "instancetypes", false};
inline const Resource model_artifacts{"worker.gpustack.ai/v1", "ModelArtifact", "modelartifacts"};

// These have no plural, and in place of a version only their group, since both depend on which CRD is installed.
inline const Resource variants{"llmd.ai", "VariantAutoscaling"};
inline const std::vector<Resource> foreign_autoscalers{{"autoscaling", "HorizontalPodAutoscaler"},
                                                       {"keda.sh", "ScaledObject"}};
inline const std::vector<Resource> kserve_services{{"serving.kserve.io", "InferenceService"},
                                                   {"serving.kserve.io", "LLMInferenceService"}};
inline const std::vector<Resource> pool_kinds{{"inference.networking.k8s.io", "InferencePool"},
                                              {"inference.networking.x-k8s.io", "InferencePool"}};
inline const std::vector<Resource> pool_policy_kinds{{"inference.networking.x-k8s.io", "InferenceObjective"},
                                                     {"inference.networking.x-k8s.io", "InferenceModelRewrite"},
                                                     {"inference.networking.x-k8s.io", "InferenceModel"},
                                                     {"llm-d.ai", "InferenceObjective"},
                                                     {"llm-d.ai", "InferenceModelRewrite"}};

}  // namespace davit::kube
