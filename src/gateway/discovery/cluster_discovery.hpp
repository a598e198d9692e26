// Keeps the route table in step with the API's endpoints, pools, Gateways and their pods. While the API is away,
// nothing changes.
#pragma once

#include "gateway/discovery/endpoint_backends.hpp"
#include "gateway/discovery/gateway_discovery.hpp"
#include "gateway/discovery/inference_pool_backends.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway {

class ClusterDiscovery {
 public:
  struct Options {
    // Empty for all namespaces.
    std::string ns;
    // Selects the pods of all gateways, this one included, which share each limit. Empty if this one is alone.
    kube::Query peers;
    // Where the operator leaves the names, certificates and engine keys of endpoints.
    std::string home_ns;
    bool serves_endpoints = true;
    bool serves_pools = true;
    bool serves_variants = true;
    bool serves_gateway_api = false;
    // These two are as for PodHardware.
    api::InstancePrices prices;
    std::function<Json()> describe_machine;
  };

  ClusterDiscovery(const kube::Client& client, DiscoveryOutput output, capture::Recorder& recorder,
                   http::Certificates& certificates, const Options& options);

  [[nodiscard]] const ReplicaRegistry& replicas() const { return publisher_.replicas(); }

 private:
  void request_rebuild();
  void reconcile(const ObjectKey& key);
  void rebuild();

  std::string own_namespace_;
  kube::WorkQueue queue_;
  RouteTablePublisher publisher_;
  // Indexed by namespace.
  kube::Caches<api::VariantAutoscaling> variants_;
  PodHardware hardware_;
  PodReplicas replicas_;
  EndpointBackends endpoints_;
  InferencePoolBackends pools_;
  kube::Caches<api::Pod> peers_;
  // Null if the Gateway API is not served.
  std::unique_ptr<GatewayDiscovery> gateways_;
  kube::ControlLoop loop_;
};

}  // namespace davit::gateway
