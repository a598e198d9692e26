// What a gateway's threads have in common. The parts outside server/ are each given only what they use of it.
#pragma once

#include <atomic>

#include "base/atomic_value.hpp"
#include "base/encoding.hpp"
#include "base/notifier.hpp"
#include "gateway/auth/sign_in/sign_in.hpp"
#include "gateway/discovery/route_table_publisher.hpp"
#include "gateway/peers/peer_set.hpp"
#include "gateway/picker/context.hpp"
#include "http/certificates.hpp"
#include "http/metrics_access.hpp"

namespace davit::gateway {

struct GatewayState {
  Settings settings;
  PeerOutbox outbox;
  Accounts accounts{outbox};
  // Until both have been set, the gateway is not ready.
  AtomicValue<RouteTable> routes;
  AtomicValue<KeyRing> keys;
  // Null if no issuer is trusted.
  std::unique_ptr<SignIn> sign_in;
  BodyBudget body_budget;
  Telemetry telemetry;
  std::unique_ptr<http::Certificates> certificates;
  // For when a request has no replica to wait for.
  Notifier cold_start;
  Notifier new_routes;

  // What the operator, the console and other gateways show on the admin port.
  const std::string token = to_hex(random_bytes(24));
  http::MetricsAccess metrics_access;
  // More for the metrics page; may be null.
  std::function<std::string()> other_metrics;
  // Fails while the process cannot do all its work, for a reason outside the gateway; may be null.
  std::function<Result<>()> check_health;

  std::atomic<size_t> connections = 0;
  // Those whose request has arrived whole, and is being served.
  std::atomic<size_t> busy_connections = 0;
  // Those among them that a route leads to a server that is no engine.
  std::atomic<size_t> ordinary_requests = 0;
  std::atomic<size_t> background_responses = 0;
  std::atomic<bool> is_draining = false;
  PeerSet peers{routes, keys, accounts, outbox};

  [[nodiscard]] DiscoveryOutput for_discovery() {
    return {settings, routes, new_routes, outbox, [this] { cold_start.notify(); }};
  }
  [[nodiscard]] picker::Context for_picker() {
    return {settings, routes, body_budget, telemetry, is_draining, [this] { return peers.has_caught_up(); }};
  }
};

}  // namespace davit::gateway
