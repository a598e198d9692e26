// What all of a gateway's threads have in common.
#pragma once

#include <atomic>

#include "base/doorbell.hpp"
#include "base/encoding.hpp"
#include "base/published.hpp"
#include "gateway/access_log.hpp"
#include "gateway/capture/recorder.hpp"
#include "gateway/directory.hpp"
#include "gateway/keys/ring.hpp"
#include "gateway/meters.hpp"
#include "gateway/settings.hpp"
#include "http/certificates.hpp"
#include "http/metrics_access.hpp"

namespace davit::gateway {

struct Shared {
  Settings settings;
  // Until both have been set, the gateway is not ready.
  Published<Directory> directory;
  Published<KeyRing> keys;
  // How many gateways share each limit.
  std::atomic<std::uint32_t> gateways = 1;
  Meters meters;
  // What the operator, the console and other gateways show on the admin port.
  const std::string token = to_hex(random_bytes(24));
  http::MetricsAccess metrics_access;
  // It rings when a request has no replica to wait for.
  Doorbell held_bell;
  // More for the metrics page; may be null.
  std::function<std::string()> other_metrics;
  // Fails while the process cannot do all its work, for a reason outside the gateway; may be null.
  std::function<Result<>()> check_health;
  std::unique_ptr<http::Certificates> certificates;
  // These are null if there is none.
  std::unique_ptr<capture::Recorder> recorder;
  std::unique_ptr<AccessLog> access_log;

  std::atomic<size_t> connections = 0;
  // Those whose request has arrived whole, and is being served.
  std::atomic<size_t> busy_connections = 0;
  std::atomic<size_t> picker_streams = 0;
  std::atomic<size_t> background_responses = 0;
  std::atomic<size_t> buffered_bytes = 0;
  std::atomic<size_t> unproven_bytes = 0;
  std::atomic<bool> draining = false;
};

}  // namespace davit::gateway
