// One of the gateway's threads, and what only that thread touches.
#pragma once

#include <list>

#include "gateway/shared.hpp"
#include "gateway/upstreams.hpp"
#include "http/channel.hpp"

namespace davit::gateway {

struct Worker {
  struct Client {
    http::Channel* channel = nullptr;
    // Whether any of its next request has arrived.
    bool has_begun = false;
  };
  using Clients = std::list<Client>;

  explicit Worker(Shared& common) : shared(common) {}

  // Past the limit on connections, those that send nothing, or dribble, give way: the longest-waiting first.
  void shed_surplus(const http::Channel* spared = nullptr);
  // Gives a caller's socket a descriptor that callers may have, at the cost of an idle connection if need be.
  [[nodiscard]] Descriptor fit_in(Descriptor socket);

  Shared& shared;
  IdleUpstreams upstreams{loop, shared.settings.max_descriptor};
  // Connections that owe a request, or the rest of one, longest-waiting first, and those whose request is being served.
  Clients owing;
  Clients busy;
  // Set once a drain has closed the idle connections.
  bool closing = false;
  http::EventLoop loop;
};

}  // namespace davit::gateway
