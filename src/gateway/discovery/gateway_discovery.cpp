#include "gateway/discovery/gateway_discovery.hpp"

namespace davit::gateway {
namespace {

std::map<std::string, http::Identity> certificates_of(const gateway_api::Port& port) {
  std::map<std::string, http::Identity> identities;
  for (const auto& [hostname, listener] : port.listeners) {
    if (!listener.certificate.key.empty()) identities[hostname] = listener.certificate;
  }
  return identities;
}

}  // namespace

GatewayDiscovery::GatewayDiscovery(const kube::Client& client, const gateway_api::Watches::Options& options)
    : client_(client), on_change_(options.on_change), watches_(client, {options.home_ns, options.has_pools, [this] {
                                                                          is_stale_ = true;
                                                                          on_change_();
                                                                        }}) {}

void GatewayDiscovery::add_to(RouteTableBuilder& builder, const std::set<ObjectKey>& gateway_pods) {
  if (is_stale_.exchange(false) && !translate()) {
    is_stale_ = true;
    builder.is_complete = false;
  }
  builder.table.gateways = routes_;
  if (!routes_.translation || !destinations_) return;
  builder.table.gateways.destinations =
      destinations_->build(routes_.translation->backends, {builder, objects_, gateway_pods});
}

bool GatewayDiscovery::translate() {
  std::optional<gateway_api::Objects> objects = watches_.snapshot();
  if (!objects) return false;
  auto translation = std::make_shared<const gateway_api::Translation>(gateway_api::translate(*objects));
  if (!translation->gateways.empty() && !destinations_) destinations_.emplace(client_, on_change_);
  if (destinations_ && !destinations_->is_synced()) return false;
  objects_ = std::move(*objects);
  routes_.translation = std::move(translation);
  update_ports();
  return true;
}

void GatewayDiscovery::update_ports() {
  auto earlier = std::exchange(ports_, {});
  routes_.ports.clear();
  for (const auto& [key, gateway] : routes_.translation->gateways) {
    const auto service = watches_.find_service(*gateway.object);
    for (const auto& [number, port] : gateway.ports) {
      const gateway_api::ServicePort* exposed = service ? service->find_port(number) : nullptr;
      if (exposed == nullptr) continue;
      const PortKey identity{key, number, exposed->target_port, port.is_tls};
      std::shared_ptr<GatewayPort>& served = ports_[identity] = earlier[identity];
      if (!served) {
        served = std::make_shared<GatewayPort>(exposed->target_port, number);
        if (port.is_tls) served->certificates = http::Certificates::load({}).value();
      }
      if (port.is_tls) served->certificates->set_named(certificates_of(port));
      routes_.ports[served] = &port;
    }
  }
}

}  // namespace davit::gateway
