// One of the gateway's threads, and what only that thread touches.
#pragma once

#include <list>

#include "gateway/shared.hpp"
#include "gateway/upstreams.hpp"
#include "http/channel.hpp"

namespace davit::gateway {

struct Worker {
  using Clients = std::list<http::Channel*>;

  explicit Worker(Shared& common) : shared(common) {}

  Shared& shared;
  IdleUpstreams upstreams;
  // Connections that owe a request's head, longest-waiting first, and those whose request is being served.
  Clients idle;
  Clients busy;
  // Set once a drain has closed the idle connections.
  bool closing = false;
  http::EventLoop loop;
};

}  // namespace davit::gateway
