// GatewayClass and Gateway.
#pragma once

#include "gateway_api/objects/reference.hpp"
#include "kube/selector.hpp"

namespace davit::gateway_api {

struct GatewayClass {
  api::ObjectMeta metadata;
  // Whether it names Davit as its controller.
  bool is_own = false;
  bool has_parameters = false;
  Json status;

  static GatewayClass read(const Json& object);
};

struct ListenerSpec {
  std::string name;
  std::string protocol;
  std::uint16_t port = 0;
  // A pattern, as in http/host_names.hpp.
  std::string hostname;
  std::vector<Reference> certificates;
  // Those of allowedRoutes, without keys.
  std::vector<Reference> route_kinds;
  // The namespaces that it admits routes from; empty if it admits none.
  std::optional<kube::Selector> namespaces;
  bool is_for_own_namespace = true;

  [[nodiscard]] bool is_tls() const { return protocol == "HTTPS"; }
};

struct Gateway {
  api::ObjectMeta metadata;
  std::string class_name;
  std::vector<ListenerSpec> listeners;
  // For its Service.
  StringMap labels;
  StringMap annotations;
  // What it asks for that Davit cannot do.
  std::optional<Condition> fault;
  Json status;

  static Gateway read(const Json& object);
};

}  // namespace davit::gateway_api
