// Finds where the back ends of HTTPRoutes lead. A Service that leads to model servers becomes their pool, so that no
// route is a way round keys.
#pragma once

#include "gateway/discovery/route_table_builder.hpp"
#include "gateway/discovery/service_pods.hpp"

namespace davit::gateway {

class DestinationBuilder {
 public:
  struct Sources {
    // It has all endpoints and pools already.
    const RouteTableBuilder& builder;
    const gateway_api::Objects& objects;
    const std::set<ObjectKey>& gateway_pods;
  };

  DestinationBuilder(const kube::Client& client, std::function<void()> on_change)
      : pods_(client, std::move(on_change)) {}

  [[nodiscard]] bool is_synced() const { return pods_.is_synced(); }
  std::vector<std::shared_ptr<const Destination>> build(std::span<const gateway_api::BackendKey> keys,
                                                        const Sources& sources);

 private:
  // A pod, its address, and whether it is called over HTTP/2 and over TLS.
  using ServerKey = std::tuple<ObjectKey, http::Address, bool, bool>;

  void lead_to_pool(const ObjectKey& pool, const Sources& sources, Destination& destination);
  void lead_to_service(const gateway_api::BackendKey& key, const Sources& sources, Destination& destination);
  std::optional<ForeignPicker> find_picker(const api::InferencePool& pool, const Sources& sources);
  Servers servers_for(std::span<const ServicePods::Member> members, bool speaks_http2, bool is_tls);

  ServicePods pods_;
  // A server stays the same object from one table to the next, and so keeps its idle connections.
  std::map<ServerKey, std::shared_ptr<Replica>> servers_;
  std::map<ServerKey, std::shared_ptr<Replica>> earlier_servers_;
};

}  // namespace davit::gateway
