// The back ends of InferenceEndpointConfigs. The endpoints of a namespace that serve one model share a pool.
#pragma once

#include "gateway/discovery/held_connection.hpp"
#include "gateway/discovery/pod_replicas.hpp"
#include "gateway/discovery/route_table_publisher.hpp"
#include "gateway/telemetry/capture/recorder.hpp"
#include "http/certificates.hpp"

namespace davit::gateway {

class EndpointBackends {
 public:
  struct Options {
    bool is_enabled = true;
    // Empty for all namespaces.
    std::string ns;
    // Where the operator leaves the names and certificates of endpoints.
    std::string home_ns;
    // These two are told what endpoints ask of them.
    capture::Recorder& recorder;
    http::Certificates& certificates;
    // These two are called on any thread, when `refresh` or `add_to` is due.
    std::function<void(const ObjectKey&)> on_endpoint_change;
    std::function<void()> on_change;
  };

  EndpointBackends(const kube::Client& client, RouteTablePublisher& publisher, PodReplicas& replicas, Options options);

  void add_to(RouteTableBuilder& builder);
  // Most changes are to an endpoint's pods or status, and touch no other pool, however many there are. False if this
  // one needs a new route table.
  bool refresh(const ObjectKey& key);

  [[nodiscard]] std::vector<const kube::Informer*> informers() const;

 private:
  struct Known {
    std::string version;
    bool is_deleting = false;
    bool has_failed = false;
    // Without replicas.
    PoolMember member;
    std::shared_ptr<const RoutingPolicy> policy;
    bool captures = false;
    size_t engine_hash = 0;
    // By its spec, or by pods from an earlier one, as of the last route table.
    bool has_roles = false;
    // Whether its pods only inherit a role's label from it, which is then meant for an InferencePool.
    bool lends_role = false;
    // By role. Null unless an evicted replica serves until its successor does.
    std::map<api::Role, std::unique_ptr<HeldConnection>> handovers;
  };

  std::vector<Known*> oldest_first();
  // True if routes must change with it.
  bool read(const ObjectKey& key);
  [[nodiscard]] bool needs_roles(const Known& known) const;
  api::Pods pods_to_use(Known& known, api::Role role, api::Pods pods) const;
  // `role` is as for pool_role_of.
  PoolMember with_replicas(Known& known, api::Role role, const std::shared_ptr<Pool>& pool);
  void add_endpoint(Known& known, RouteTableBuilder& builder);
  void add_domains(RouteTable& table) const;

  RouteTablePublisher& publisher_;
  PodReplicas& replicas_;
  Options options_;
  // By namespace and model.
  std::map<ObjectKey, std::shared_ptr<Pool>> pools_;
  std::map<ObjectKey, std::shared_ptr<Pool>> prefill_pools_;
  std::map<ObjectKey, Known> known_;
  kube::Caches<api::ServedEndpoint> endpoints_;
  kube::Caches<api::Pod> pods_;
  kube::Caches<Json> served_names_;
};

}  // namespace davit::gateway
