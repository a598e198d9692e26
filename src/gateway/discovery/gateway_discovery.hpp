// Adds Davit's Gateways and their HTTPRoutes to the route table.
#pragma once

#include "gateway/discovery/destination_builder.hpp"
#include "gateway_api/watch/watches.hpp"

namespace davit::gateway {

class GatewayDiscovery {
 public:
  // `options.on_change` is called when `add_to` is due.
  GatewayDiscovery(const kube::Client& client, const gateway_api::Watches::Options& options);

  // For a builder that has all endpoints and pools.
  void add_to(RouteTableBuilder& builder, const std::set<ObjectKey>& gateway_pods);

 private:
  // A Gateway, a port of its, the target port, and whether it has TLS.
  using PortKey = std::tuple<ObjectKey, std::uint16_t, std::uint16_t, bool>;

  // False while something has yet to be listed.
  bool translate();
  void update_ports();

  const kube::Client& client_;
  std::function<void()> on_change_;
  // Most changes to the route table are to pods, and need no new translation.
  std::atomic<bool> is_stale_ = true;
  gateway_api::Objects objects_;
  // Without destinations.
  GatewayRoutes routes_;
  std::map<PortKey, std::shared_ptr<GatewayPort>> ports_;
  // Empty until there is a Gateway.
  std::optional<DestinationBuilder> destinations_;
  gateway_api::Watches watches_;
};

}  // namespace davit::gateway
