// Takes one request from its head to its record: admits it, authenticates it, finds its route, and then forwards it or
// answers it itself.
#pragma once

#include "gateway/auth/authentication.hpp"
#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/picker_call.hpp"
#include "gateway/dispatch/route_match.hpp"
#include "gateway/protocols/protocol.hpp"
#include "gateway/server/worker.hpp"

namespace davit::gateway {

class RequestHandler {
 public:
  // `port` is null for the gateway's own.
  RequestHandler(Worker& worker, http::Channel& client, RequestReader& reader, Request& request,
                 const GatewayPortPtr& port)
      : worker_(worker),
        state_(worker.state),
        client_(client),
        reader_(reader),
        request_(request),
        port_(port),
        heartbeat_(client, request, record_, state_.settings) {}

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

  http::Task<HttpResult<>> forward_request();
  http::Task<HttpResult<>> pass_ordinary_request();
  [[nodiscard]] RequestContext make_context(std::string_view path);
  [[nodiscard]] Downstream downstream() { return {worker_.loop, client_, reader_, heartbeat_, state_.is_draining}; }
  http::Task<HttpResult<>> ask_picker(RequestContext& context);
  void end_route_timeout(HttpResult<>& result);
  void follow_in_background();
  HttpResult<const Backend*> choose_backend();
  HttpResult<const Backend*> backend_by_body();
  HttpResult<const Backend*> backend_by_response();
  HttpResult<const Backend*> backend_by_query();

  [[nodiscard]] HttpResult<FormattedReply> answer_locally() const;
  std::string format_head(const FormattedReply& reply);
  http::Task<> send(std::string_view head, std::string_view body);

  Worker& worker_;
  GatewayState& state_;
  http::Channel& client_;
  RequestReader& reader_;
  Request& request_;
  const GatewayPortPtr& port_;

  RequestRecord record_;
  Heartbeat heartbeat_;
  std::shared_ptr<const RouteTable> table_;
  // Empty on the gateway's own port.
  std::optional<RouteChoice> route_;
  Credential credential_;
  RouteMatch match_;
  ParsedBody parsed_;
  std::optional<StoredResponse> stored_;
  // The engine's path, where it is not the caller's.
  std::string own_path_;
  std::vector<Target> targets_;
  std::optional<Permits> permits_;
  std::unique_ptr<PickerCall> picker_;
};

}  // namespace davit::gateway
