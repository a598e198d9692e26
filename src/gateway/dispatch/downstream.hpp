// The caller's side of a request that the gateway carries itself.
#pragma once

#include <atomic>

#include "gateway/dispatch/heartbeat.hpp"
#include "gateway/request/request_reader.hpp"

namespace davit::gateway {

struct Downstream {
  http::EventLoop& loop;
  http::Channel& client;
  RequestReader& reader;
  Heartbeat& heartbeat;
  // While it is set, each response closes its connection.
  const std::atomic<bool>& is_draining;
};

}  // namespace davit::gateway
