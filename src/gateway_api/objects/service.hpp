// Services, and what says where they lead. A cluster may have very many of these, so each view is small.
#pragma once

#include "api/object_meta.hpp"

namespace davit::gateway_api {

struct ServicePort {
  std::string name;
  std::uint16_t port = 0;
  // Zero if it is given by name.
  std::uint16_t target_port = 0;
  std::string app_protocol;

  [[nodiscard]] bool speaks_h2c() const { return app_protocol == "kubernetes.io/h2c"; }
  [[nodiscard]] bool needs_tls() const { return app_protocol == "https" || app_protocol == "kubernetes.io/wss"; }
};

struct Service {
  api::ObjectMeta metadata;
  // Those of TCP.
  std::vector<ServicePort> ports;
  bool is_external_name = false;
  // Those of its load balancer if it has that type, and else its cluster IPs.
  Strings addresses;

  static Service read(const Json& object);

  // Null if there is none.
  [[nodiscard]] const ServicePort* find_port(std::uint16_t port) const;
};

struct EndpointSlice {
  ObjectKey service;
  // By the name of the Service's port.
  std::map<std::string, std::uint16_t> ports;
  // The address of each, and whether it is ready.
  std::vector<std::pair<std::string, bool>> endpoints;

  static EndpointSlice read(const Json& object);
};

struct PodAddresses {
  ObjectKey key;
  StringMap labels;
  // None once it has ended, since they may then be another pod's.
  Strings addresses;
  // The InferenceEndpointConfig that it is part of; empty if there is none.
  std::string endpoint;

  static PodAddresses read(const Json& object);
};

// For a kind of which only the names and labels matter.
struct Named {
  api::ObjectMeta metadata;

  static Named read(const Json& object) { return {api::ObjectMeta::read(object)}; }
};

}  // namespace davit::gateway_api
