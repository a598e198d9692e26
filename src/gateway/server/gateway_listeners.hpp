// Listens on the ports of the Gateways in the route table, as those come and go.
#pragma once

#include "gateway/server/gateway_state.hpp"
#include "http/acceptor.hpp"

namespace davit::gateway {

class GatewayListeners {
 public:
  using OnAccept = std::function<void(Descriptor, const GatewayPortPtr&)>;

  // `on_accept` is called on the thread of `loop`. `host` is that of the gateway's own port.
  GatewayListeners(GatewayState& state, http::EventLoop& loop, std::string host, OnAccept on_accept);

  // Whether it has tried every port of some route table.
  [[nodiscard]] bool is_ready() const { return is_ready_; }
  // Closes them all for good.
  void stop();

 private:
  void run(const std::stop_token& stop);
  void follow(const GatewayRoutes& routes);

  GatewayState& state_;
  http::EventLoop& loop_;
  std::string host_;
  OnAccept on_accept_;
  // It is changed on the loop's thread, while the other waits. A port that is taken has a null acceptor, and is tried
  // again.
  std::map<GatewayPortPtr, std::unique_ptr<http::Acceptor>> acceptors_;
  std::atomic<bool> is_ready_ = false;
  std::jthread thread_;
};

}  // namespace davit::gateway
