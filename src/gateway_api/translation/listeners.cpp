#include "gateway_api/translation/listeners.hpp"

namespace davit::gateway_api {
namespace {

bool is_supported(const ListenerSpec& listener) { return listener.protocol == "HTTP" || listener.is_tls(); }

bool is_http_route(const Reference& kind) { return kind.group == api_group && kind.kind == "HTTPRoute"; }

Condition find_conflict(const ListenerSpec& listener, const Gateway& gateway) {
  for (const ListenerSpec& other : gateway.listeners) {
    if (&other == &listener || other.port != listener.port || !is_supported(other) || !is_supported(listener)) continue;
    if (other.protocol != listener.protocol) {
      return {"Conflicted", true, "ProtocolConflict",
              fmt::format("{} speaks {} on this port", other.name, other.protocol)};
    }
    if (other.hostname == listener.hostname) {
      return {"Conflicted", true, "HostnameConflict", fmt::format("{} has this port and host name", other.name)};
    }
  }
  return {"Conflicted", false, "NoConflicts", "no other listener stands in its way"};
}

Condition accept_listener(const ListenerSpec& listener, const Condition& conflict) {
  if (!is_supported(listener)) {
    return {"Accepted", false, "UnsupportedProtocol",
            fmt::format("Davit speaks HTTP and HTTPS, not {}", listener.protocol)};
  }
  if (conflict.holds) return {"Accepted", false, "PortUnavailable", conflict.message};
  return {"Accepted", true, "Accepted", "the listener is valid"};
}

std::expected<ObjectKey, Condition> permitted_secret(const ListenerSpec& listener, const Gateway& gateway,
                                                     const Objects& objects) {
  const auto refuse = [](std::string reason, std::string message) {
    return std::unexpected(Condition{"ResolvedRefs", false, std::move(reason), std::move(message)});
  };
  if (listener.certificates.empty()) return refuse("InvalidCertificateRef", "tls.certificateRefs names no Secret");
  for (const Reference& secret : listener.certificates) {
    if (!objects.permits("Gateway", gateway.metadata.key.ns, secret)) {
      return refuse("RefNotPermitted", fmt::format("no ReferenceGrant lets this Gateway use {}", secret.text()));
    }
    if (!secret.is_core("Secret")) {
      return refuse("InvalidCertificateRef", secret.text() + " is not a Secret of Kubernetes");
    }
  }
  return listener.certificates.front().key;
}

std::expected<http::Identity, Condition> find_certificate(const ListenerSpec& listener, const Gateway& gateway,
                                                          const Objects& objects) {
  if (!listener.is_tls()) return {};
  const ObjectKey secret = TRY(permitted_secret(listener, gateway, objects));
  const auto found = objects.certificates.find(secret);
  if (found != objects.certificates.end() && found->second) return *found->second;
  return std::unexpected(Condition{
      "ResolvedRefs", false, "InvalidCertificateRef",
      fmt::format("the Secret {} cannot be used: {}", secret.text(),
                  found == objects.certificates.end() ? "it has not been read" : found->second.error().text())});
}

Condition check_route_kinds(const ListenerSpec& listener) {
  const auto other = std::ranges::find_if_not(listener.route_kinds, is_http_route);
  if (other == listener.route_kinds.end()) return {"ResolvedRefs", true, "ResolvedRefs", "all references are valid"};
  return {"ResolvedRefs", false, "InvalidRouteKinds", fmt::format("Davit serves HTTPRoutes, not {}s", other->kind)};
}

Condition accept_gateway(const TranslatedGateway& translated, const GatewayClass& gateway_class) {
  const Gateway& gateway = *translated.object;
  if (Condition of_class = class_acceptance(gateway_class); !of_class.holds) return of_class;
  if (gateway.fault) return *gateway.fault;
  Strings invalid;
  for (size_t i = 0; i < gateway.listeners.size(); ++i) {
    if (!translated.listeners[i].accepted.holds) invalid.push_back(gateway.listeners[i].name);
  }
  if (invalid.empty()) return {"Accepted", true, "Accepted", "Davit serves this Gateway"};
  return {"Accepted", !translated.ports.empty(), "ListenersNotValid",
          fmt::format("see the conditions of these listeners: {}", join(invalid, ", "))};
}

}  // namespace

Condition class_acceptance(const GatewayClass& gateway_class) {
  if (!gateway_class.has_parameters) return {"Accepted", true, "Accepted", "Davit serves this class"};
  return {"Accepted", false, "InvalidParameters", "Davit takes no parameters; remove the GatewayClass's parametersRef"};
}

std::set<ObjectKey> wanted_certificates(const Objects& objects) {
  std::set<ObjectKey> secrets;
  for (const auto& gateway : objects.gateways) {
    if (objects.own_class_of(*gateway) == nullptr) continue;
    for (const ListenerSpec& listener : gateway->listeners) {
      if (const auto secret = permitted_secret(listener, *gateway, objects); secret && listener.is_tls()) {
        secrets.insert(*secret);
      }
    }
  }
  return secrets;
}

TranslatedGateway translate_gateway(const std::shared_ptr<const Gateway>& gateway, const Objects& objects) {
  TranslatedGateway translated{.object = gateway};
  for (const ListenerSpec& listener : gateway->listeners) {
    const std::expected<http::Identity, Condition> certificate = find_certificate(listener, *gateway, objects);
    ListenerStatus& status = translated.listeners.emplace_back();
    status.conflicted = find_conflict(listener, *gateway);
    status.accepted = accept_listener(listener, status.conflicted);
    status.resolved_refs = certificate ? check_route_kinds(listener) : certificate.error();
    status.admits_http_routes = is_supported(listener) && (listener.route_kinds.empty() ||
                                                           std::ranges::any_of(listener.route_kinds, is_http_route));
    status.can_serve = status.accepted.holds && certificate && status.admits_http_routes;
    if (!status.accepted.holds) continue;
    Port& port = translated.ports[listener.port];
    port.is_tls = listener.is_tls();
    port.listeners[listener.hostname].certificate = certificate.value_or(http::Identity());
  }
  translated.accepted = accept_gateway(translated, *objects.own_class_of(*gateway));
  if (!translated.accepted.holds) translated.refuse(translated.accepted);
  return translated;
}

}  // namespace davit::gateway_api
