// What all of a gateway's threads have in common.
#pragma once

#include <atomic>

#include "base/published.hpp"
#include "gateway/access_log.hpp"
#include "gateway/directory.hpp"
#include "gateway/keys/ring.hpp"
#include "gateway/meters.hpp"
#include "gateway/settings.hpp"
#include "http/certificates.hpp"

namespace davit::gateway {

struct Shared {
  Settings settings;
  // Until both have been set, the gateway is not ready.
  Published<Directory> directory;
  Published<KeyRing> keys;
  // How many gateways share each limit.
  std::atomic<std::uint32_t> gateways = 1;
  Meters meters;
  // These are null if there is none.
  std::unique_ptr<http::Certificates> certificates;
  std::unique_ptr<AccessLog> access_log;

  std::atomic<size_t> connections = 0;
  // Those whose request has arrived whole, and is being served.
  std::atomic<size_t> busy_connections = 0;
  std::atomic<size_t> picker_streams = 0;
  std::atomic<size_t> buffered_bytes = 0;
  std::atomic<bool> draining = false;
};

}  // namespace davit::gateway
