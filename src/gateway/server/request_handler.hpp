// Takes one request from its head to its record: admits it, authenticates it, finds its route, and then forwards it or
// answers it itself.
#pragma once

#include "gateway/protocols/protocol.hpp"
#include "gateway/server/request_forwarder.hpp"

namespace davit::gateway {

class RequestHandler {
 public:
  // `port` is null for the gateway's own.
  RequestHandler(Worker& worker, http::Channel& client, RequestReader& reader, Request& request,
                 const GatewayPortPtr& port)
      : state_(worker.state),
        client_(client),
        reader_(reader),
        request_(request),
        port_(port),
        heartbeat_(client, request, record_, state_.settings),
        forwarder_(worker, {worker.loop, client, reader, heartbeat_, state_.is_draining}, request, record_, admitted_) {
  }

  http::Task<HttpResult<>> read();
  // `result` is what `read` gave.
  http::Task<> respond(HttpResult<> result);

 private:
  HttpResult<> follow_route();
  void begin_trace();
  HttpResult<> admit_head();
  http::Task<HttpResult<>> admit_once_keys_are_fetched();
  HttpResult<> admit_signed_body();
  HttpResult<> match();

  void end_route_timeout(HttpResult<>& result);
  [[nodiscard]] HttpResult<FormattedReply> answer_locally() const;
  std::string format_head(const FormattedReply& reply);
  http::Task<> send(std::string_view head, std::string_view body);

  GatewayState& state_;
  http::Channel& client_;
  RequestReader& reader_;
  Request& request_;
  const GatewayPortPtr& port_;

  RequestRecord record_;
  Heartbeat heartbeat_;
  Admitted admitted_;
  RequestForwarder forwarder_;
};

}  // namespace davit::gateway
