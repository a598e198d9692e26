#include "gateway_api/objects/gateway.hpp"

namespace davit::gateway_api {
namespace {

ListenerSpec read_listener(const Json& json, const std::string& ns) {
  const std::string from = text_at_or(json, "allowedRoutes.namespaces.from", "Same");
  ListenerSpec listener{.name = text_at(json, "name"),
                        .protocol = text_at(json, "protocol"),
                        .port = static_cast<std::uint16_t>(integer_at(json, "port")),
                        .hostname = text_at(json, "hostname"),
                        .is_for_own_namespace = from == "Same"};
  for (const Json& secret : list_at(json, "tls.certificateRefs")) {
    listener.certificates.push_back(Reference::read(secret, {.kind = "Secret", .key = {ns}}));
  }
  for (const Json& kind : list_at(json, "allowedRoutes.kinds")) {
    listener.route_kinds.push_back(Reference::read(kind, {.group = std::string(api_group)}));
  }
  if (from == "All" || from == "Same") listener.namespaces.emplace();
  if (const Json& selector = at(json, "allowedRoutes.namespaces.selector");
      from == "Selector" && selector.is_object()) {
    if (Result<kube::Selector> parsed = kube::Selector::parse(kube::format_selector(selector))) {
      listener.namespaces = std::move(*parsed);
    }
  }
  return listener;
}

std::optional<Condition> find_unsupported(const Json& spec) {
  if (!list_at(spec, "addresses").empty()) {
    return Condition{"Accepted", false, "UnsupportedAddress",
                     "a Gateway has the address of its Service, which cannot be chosen; remove spec.addresses"};
  }
  if (!at(spec, "infrastructure.parametersRef").is_null()) {
    return Condition{"Accepted", false, "InvalidParameters",
                     "Davit takes no parameters; remove spec.infrastructure.parametersRef"};
  }
  if (!members_at(spec, "tls").empty()) {
    return Condition{"Accepted", false, "Invalid",
                     "Davit neither checks nor presents client certificates; remove spec.tls"};
  }
  return std::nullopt;
}

}  // namespace

GatewayClass GatewayClass::read(const Json& object) {
  return {.metadata = api::ObjectMeta::read(object),
          .is_own = text_at(object, "spec.controllerName") == own_controller_name,
          .has_parameters = !at(object, "spec.parametersRef").is_null(),
          .status = at(object, "status")};
}

Gateway Gateway::read(const Json& object) {
  const Json& spec = at(object, "spec");
  Gateway gateway{.metadata = api::ObjectMeta::read(object),
                  .class_name = text_at(spec, "gatewayClassName"),
                  .labels = string_map_at(spec, "infrastructure.labels"),
                  .annotations = string_map_at(spec, "infrastructure.annotations"),
                  .fault = find_unsupported(spec),
                  .status = at(object, "status")};
  for (const Json& listener : list_at(spec, "listeners")) {
    gateway.listeners.push_back(read_listener(listener, gateway.metadata.key.ns));
  }
  return gateway;
}

}  // namespace davit::gateway_api
