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

  // For at most `longest`, with a heartbeat if one is due. False if the caller has left.
  [[nodiscard]] http::Task<bool> sleep(Duration longest) const {
    const Duration until_heartbeat = heartbeat.time_left();
    http::Io io = http::Io::ok;
    if (until_heartbeat <= 0s) {
      io = co_await heartbeat.beat();
    } else {
      io = co_await client.pause(std::min(longest, until_heartbeat));
    }
    co_return io != http::Io::closed;
  }
};

}  // namespace davit::gateway
