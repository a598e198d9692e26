// Turns the Gateway API's objects into what gateways route by, and into the conditions that the operator reports. Both
// call this one function, which has no I/O, so a status says what the gateways do.
#pragma once

#include "gateway_api/translation/objects.hpp"
#include "gateway_api/translation/route_index.hpp"

namespace davit::gateway_api {

struct Listener {
  // Empty without TLS.
  http::Identity certificate;
  RouteIndex routes;
};

struct Port {
  bool is_tls = false;
  // By host name, as in http/host_names.hpp. One that cannot serve has no routes, but keeps its requests from others.
  std::map<std::string, Listener, std::less<>> listeners;
};

struct ListenerStatus {
  Condition accepted;
  Condition conflicted;
  Condition resolved_refs;
  bool admits_http_routes = false;
  size_t attached_routes = 0;
  // Whether it has all that it needs to take requests.
  bool can_serve = false;
};

struct TranslatedGateway {
  std::shared_ptr<const Gateway> object;
  Condition accepted;
  // In the order of the object's.
  std::vector<ListenerStatus> listeners;
  // Those of the listeners that are accepted.
  std::map<std::uint16_t, Port> ports;

  void refuse(Condition reason) {
    accepted = std::move(reason);
    ports.clear();
    for (ListenerStatus& listener : listeners) listener.can_serve = false;
  }
};

struct ParentStatus {
  const ParentReference* parent = nullptr;
  std::vector<Condition> conditions;
};

struct TranslatedRoute {
  std::shared_ptr<const HttpRoute> object;
  // For those that are Davit's Gateways, which may be none.
  std::vector<ParentStatus> parents;
};

struct Translation {
  // Davit's own.
  std::map<ObjectKey, TranslatedGateway> gateways;
  std::vector<TranslatedRoute> routes;
  // Each once.
  std::vector<BackendKey> backends;
  // The Gateways through which each pool can be reached.
  std::map<Reference, std::set<ObjectKey>> pool_parents;
};

Translation translate(const Objects& objects);
// The Secrets that `translate` will look for among the certificates.
std::set<ObjectKey> wanted_certificates(const Objects& objects);
Condition class_acceptance(const GatewayClass& gateway_class);

}  // namespace davit::gateway_api
