// Keeps a connection open to an evicted replica that is still needed. Its preStop hook waits for the last connection to
// close, so the engine gets no SIGTERM meanwhile, even if it has no requests.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "http/address.hpp"

namespace davit::gateway {

class HeldConnection {
 public:
  // `on_end` is called on another thread, at `until` or when the engine has stopped listening.
  HeldConnection(http::Address address, WallTime until, std::function<void()> on_end);

  [[nodiscard]] const http::Address& address() const { return address_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  void hold(WallTime until, const std::stop_token& stop) const;

  http::Address address_;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_;
};

}  // namespace davit::gateway
