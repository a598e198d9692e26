// The gateway's own short calls to an engine, made from an event loop.
#pragma once

#include "gateway/upstreams.hpp"

namespace davit::gateway {

struct Fetched {
  int status = 0;
  std::string body;
  // Whether the connection can carry another call.
  bool reusable = false;
};

// Sends the pieces of a whole request and reads the answer, all within `timeout`. `upstream` is connected first if it
// is not open, and must then be new.
http::Task<Result<Fetched>> fetch(Upstream& upstream, const Replica& replica, const http::SocketAddress& address,
                                  std::span<std::string_view> request, Duration timeout);
// The same over a connection from `upstreams`, which goes back there.
http::Task<Result<Fetched>> fetch(IdleUpstreams& upstreams, std::shared_ptr<Replica> replica,
                                  std::span<std::string_view> request, Duration timeout);

}  // namespace davit::gateway
