#include "gateway_api/objects/service.hpp"

#include <algorithm>

#include "api/endpoint.hpp"

namespace davit::gateway_api {
namespace {

bool is_tcp(const Json& port) { return text_at_or(port, "protocol", "TCP") == "TCP"; }

std::uint16_t port_at(const Json& json, std::string_view path) {
  return static_cast<std::uint16_t>(integer_at(json, path));
}

}  // namespace

Service Service::read(const Json& object) {
  const std::string& type = text_at(object, "spec.type");
  Service service{.metadata = api::ObjectMeta::read(object), .is_external_name = type == "ExternalName"};
  for (const Json& port : list_at(object, "spec.ports")) {
    if (!is_tcp(port)) continue;
    service.ports.push_back(
        {text_at(port, "name"), port_at(port, "port"), port_at(port, "targetPort"), text_at(port, "appProtocol")});
  }
  if (type != "LoadBalancer") service.addresses = strings_at(object, "spec.clusterIPs");
  for (const Json& ingress : list_at(object, "status.loadBalancer.ingress")) {
    service.addresses.push_back(text_at_or(ingress, "ip", text_at(ingress, "hostname")));
  }
  return service;
}

const ServicePort* Service::find_port(std::uint16_t port) const {
  const auto found = std::ranges::find(ports, port, &ServicePort::port);
  return found == ports.end() ? nullptr : &*found;
}

EndpointSlice EndpointSlice::read(const Json& object) {
  EndpointSlice slice{.service = {namespace_of(object), label_of(object, "kubernetes.io/service-name")}};
  for (const Json& port : list_at(object, "ports")) {
    if (is_tcp(port)) slice.ports[text_at(port, "name")] = port_at(port, "port");
  }
  for (const Json& endpoint : list_at(object, "endpoints")) {
    const Strings addresses = strings_at(endpoint, "addresses");
    if (!addresses.empty()) {
      slice.endpoints.emplace_back(addresses.front(), flag_at(endpoint, "conditions.ready", true));
    }
  }
  return slice;
}

PodAddresses PodAddresses::read(const Json& object) {
  PodAddresses pod{.key = key_of(object), .labels = string_map_at(object, "metadata.labels")};
  if (label_of(object, api::service_label) == api::service_label_value) {
    pod.endpoint = api::endpoint_name_of(api::ObjectMeta::read(object));
  }
  if (const std::string& phase = text_at(object, "status.phase"); phase == "Succeeded" || phase == "Failed") return pod;
  for (const Json& address : list_at(object, "status.podIPs")) pod.addresses.push_back(text_at(address, "ip"));
  return pod;
}

}  // namespace davit::gateway_api
