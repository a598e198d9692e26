// One engine that the gateway may send requests to, and the endpoint that it belongs to.
#pragma once

#include <atomic>
#include <memory>

#include "api/endpoint.hpp"
#include "http/address.hpp"
#include "routing/health.hpp"
#include "routing/strategy.hpp"

namespace davit::gateway {

using Endpoint = std::shared_ptr<const api::Endpoint>;

struct Replica {
  // The pod's name, or the back end's address.
  std::string name;
  http::Address address;
  http::SocketAddress socket;
  // The Host header.
  std::string host;
  // What the engine calls the model, if that is not the endpoint's name for it.
  std::string engine_model;

  // Set once the replica takes no new requests, so that idle connections to it are closed.
  std::atomic<bool> retired = false;
  // Guarded by the pool's mutex.
  routing::Load load;
  routing::Health health;
};

Result<std::shared_ptr<Replica>> make_replica(std::string name, const http::Address& address);

}  // namespace davit::gateway
