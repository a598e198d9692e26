// The gateway's limits and deadlines. Each is a flag, and a refusal names the one that caused it.
#pragma once

#include <climits>
#include <cstddef>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace davit::gateway {

struct Settings {
  size_t threads = 1;

  size_t max_body_bytes = size_t{64} << 20;
  size_t max_header_bytes = size_t{32} << 10;
  size_t max_json_depth = 128;
  size_t max_connections = 32'768;
  // Request bodies in memory, over all connections.
  size_t max_buffered_bytes = size_t{1} << 30;
  // Callers' sockets, and those to engines for them, leave the descriptors past this one to the rest of the process.
  int max_descriptor = INT_MAX;
  // Per model, while it has no ready replica or its engines are saturated.
  size_t max_held = 1024;

  // For a request's head, for each pause in its body, and for each stall in reading the answer.
  Duration client_timeout = 30s;
  // Between requests on one connection.
  Duration keep_alive_timeout = 2min;
  Duration queue_timeout = 60s;
  Duration hold_timeout = 15min;
  Duration connect_timeout = 3s;
  // For a stream. An answer that is not streamed has its first byte only when it is complete.
  Duration first_byte_timeout = 5min;
  Duration silence_timeout = 2min;
  Duration answer_timeout = 30min;
  // The longest that a reverse proxy goes without a byte; zero for no limit. Most hang up after a minute.
  Duration heartbeat_interval = 45s;

  // After SIGTERM: how long to go on accepting, while load balancers notice, and then how long answers may take.
  Duration drain_delay = 0s;
  Duration drain_timeout = 5min;

  // Whether callers without a key are served for as long as no key exists.
  bool open_without_keys = true;
  // Whether keys are never asked for.
  bool no_auth = false;
  Strings cors_origins;

  // For the bodies of callers that have yet to prove their keys. It is apart from what the others share.
  [[nodiscard]] size_t max_unauthenticated_bytes() const { return max_buffered_bytes / 16; }
};

}  // namespace davit::gateway
