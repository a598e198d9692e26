// The routes of the admin port: health, metrics, and what the operator, the console and other gateways ask for.
#pragma once

#include "api/traffic.hpp"
#include "gateway/server/gateway_state.hpp"
#include "http/server.hpp"

namespace davit::gateway {

class AdminHandler {
 public:
  // `console` takes the routes below /console, and may be null.
  AdminHandler(GatewayState& state, std::function<bool()> is_ready, http::Handler console)
      : state_(state), is_ready_(std::move(is_ready)), console_(std::move(console)) {}

  void operator()(const http::ServerRequest& request, http::Responder& responder) const;

 private:
  void answer_readiness(http::Responder& responder) const;
  void answer_operator(const http::ServerRequest& request, http::Responder& responder) const;
  void take_spool(const http::ServerRequest& request, http::Responder& responder) const;
  [[nodiscard]] bool may_read_reports(const http::ServerRequest& request) const;
  [[nodiscard]] std::string metrics_page() const;
  [[nodiscard]] api::Traffic traffic() const;

  GatewayState& state_;
  std::function<bool()> is_ready_;
  http::Handler console_;
};

}  // namespace davit::gateway
