// Takes one request from its head to its record: admits it, authenticates it, finds its route, and then forwards it or
// answers it itself.
#pragma once

#include "gateway/auth/authentication.hpp"
#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/fallback.hpp"
#include "gateway/dispatch/route_match.hpp"
#include "gateway/protocols/protocol.hpp"
#include "gateway/server/worker.hpp"

namespace davit::gateway {

class RequestHandler {
 public:
  RequestHandler(Worker& worker, http::Channel& client, RequestReader& reader, Request& request)
      : worker_(worker),
        state_(worker.state),
        client_(client),
        reader_(reader),
        request_(request),
        heartbeat_(client, request, record_, state_.settings) {}

  http::Task<HttpResult<>> read();
  // `result` is what `read` gave.
  http::Task<> respond(HttpResult<> result);

 private:
  void begin_trace();
  HttpResult<> admit_head();
  http::Task<HttpResult<>> admit_once_keys_are_fetched();
  HttpResult<> admit_signed_body();
  HttpResult<> match();

  http::Task<HttpResult<>> forward_request();
  void follow_in_background();
  HttpResult<const Backend*> choose_backend();
  HttpResult<const Backend*> backend_by_body();
  HttpResult<const Backend*> backend_by_response();

  [[nodiscard]] HttpResult<FormattedReply> answer_locally() const;
  [[nodiscard]] FormattedReply format_refusal(const LocalReply& reply) const;
  std::string format_head(const FormattedReply& reply);
  http::Task<> send(std::string_view head, std::string_view body);

  Worker& worker_;
  GatewayState& state_;
  http::Channel& client_;
  RequestReader& reader_;
  Request& request_;

  RequestRecord record_;
  Heartbeat heartbeat_;
  std::shared_ptr<const RouteTable> table_;
  Credential credential_;
  RouteMatch match_;
  ParsedBody parsed_;
  std::optional<StoredResponse> stored_;
  // The engine's path, where it is not the caller's.
  std::string own_path_;
  std::vector<Target> targets_;
  std::optional<Permits> permits_;
};

}  // namespace davit::gateway
