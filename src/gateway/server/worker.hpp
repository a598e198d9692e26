// One of the gateway's threads, and what only that thread touches.
#pragma once

#include <list>

#include "gateway/dispatch/request_context.hpp"
#include "gateway/server/gateway_state.hpp"
#include "gateway/upstream/connection_pool.hpp"
#include "http/channel.hpp"

namespace davit::gateway {

struct Worker {
  struct Client {
    http::Channel* channel = nullptr;
    bool is_stream = false;
    // Whether any of its next request has arrived.
    bool has_begun = false;
    // Set for a connection that speaks HTTP/2. Each of its streams is a client too.
    http::Http2Session* session = nullptr;

    [[nodiscard]] bool carries_streams() const { return session != nullptr && !session->is_idle(); }
  };
  using Clients = std::list<Client>;

  explicit Worker(GatewayState& common) : state(common) {}

  // Past the limit on connections, those that have sent no whole request are closed: the longest-waiting first.
  void close_excess_connections(const http::Channel* spared = nullptr);
  // Gives a caller's socket a descriptor that callers may have, at the cost of an idle connection if need be.
  [[nodiscard]] Descriptor move_below_fd_limit(Descriptor socket);

  GatewayState& state;
  ConnectionPool connections{loop, state.settings.max_descriptor};
  const DispatchContext dispatch{state.settings, state.telemetry, connections};
  // Connections that wait for a request, or the rest of one, longest-waiting first, and those whose request is being
  // served.
  Clients reading;
  Clients busy;
  // Set once a drain has closed the idle connections.
  bool closing = false;
  http::EventLoop loop;
};

}  // namespace davit::gateway
