// The part of the route table that comes from Gateways and HTTPRoutes.
#pragma once

#include "gateway/upstream/backend.hpp"
#include "gateway_api/translation/translation.hpp"
#include "http/certificates.hpp"

namespace davit::gateway {

// The ready pods of a Service. They are in no pool, and nothing is known of them but their addresses.
using Servers = std::vector<std::shared_ptr<Replica>>;

// Such as the one to begin with. Each thread draws for itself.
std::uint64_t draw_number();

// An endpoint picker that is not Davit's.
struct ForeignPicker {
  Servers servers;
  // Its Service, as NAME.NAMESPACE.svc:PORT.
  std::string authority;
  bool fails_open = false;
};

// Where a back end of a rule leads.
struct Destination {
  // For messages.
  std::string title;
  // It has a pool, or servers, or else parts.
  std::optional<Backend> backend;
  Servers servers;
  // For a Service that leads to model servers: for each of them, its pool or endpoint as far as the Service reaches it.
  std::vector<std::shared_ptr<const Destination>> parts;
  // If not, its requests are for models, and get all that they would on the gateway's own port.
  bool is_ordinary = true;
  // As in routing::Request, for a Service that leads to some of a pool.
  std::vector<std::uint64_t> subset;
  std::optional<ForeignPicker> picker;
  mutable std::atomic<std::uint64_t> turn = draw_number();
};

// Where one port of one Gateway is served. A connection keeps the one that it came to, so it can never reach the
// routes of a Gateway that is later given the same target port.
struct GatewayPort {
  std::uint16_t target = 0;
  // The listeners'.
  std::uint16_t number = 0;
  // Null without TLS.
  std::unique_ptr<http::Certificates> certificates;
};

using GatewayPortPtr = std::shared_ptr<const GatewayPort>;

struct GatewayRoutes {
  std::shared_ptr<const gateway_api::Translation> translation;
  std::map<GatewayPortPtr, const gateway_api::Port*> ports;
  // For each of the translation's back ends.
  std::vector<std::shared_ptr<const Destination>> destinations;
};

}  // namespace davit::gateway
