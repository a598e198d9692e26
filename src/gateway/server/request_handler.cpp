#include "gateway/server/request_handler.hpp"

#include "gateway/dispatch/scheduling.hpp"
#include "gateway/request/cors.hpp"
#include "gateway/server/local_response.hpp"
#include "gateway/server/models_api.hpp"
#include "gateway/server/sagemaker_api.hpp"
#include "gateway/server/usage_api.hpp"

namespace davit::gateway {
namespace {

constexpr Duration longest_wait_for_issuer = 3s;

}  // namespace

http::Task<HttpResult<>> RequestHandler::read() {
  HttpResult<> result = co_await reader_.read_head(request_);
  if (result && port_) result = follow_route();
  const bool is_for_model = admitted_.is_for_model();
  if (is_for_model) apply_cors(state_.settings.cors_origins, request_);
  if (!is_for_model && admitted_.route->destination && admitted_.route->destination->picker) {
    result = co_await reader_.read_body(request_, false);
  }
  // A browser's preflight carries no key.
  if (result && is_for_model && !is_preflight(request_)) {
    begin_trace();
    result = admit_head();
    if (!result && result.error().code == fetching_keys_code) result = co_await admit_once_keys_are_fetched();
    if (result) result = co_await reader_.read_body(request_, !admitted_.credential.unverified_signature);
    if (result && admitted_.credential.unverified_signature) result = admit_signed_body();
  }
  record_.received_bytes = request_.head_bytes + reader_.body().size();
  record_.reading = Clock::now() - request_.began;
  co_return result;
}

HttpResult<> RequestHandler::follow_route() {
  admitted_.table = TRY(admit(state_.busy_connections, state_.settings, state_.routes));
  admitted_.route = TRY(choose_route(admitted_.table->gateways, port_, reader_.head(), request_, record_));
  client_.expire_at(admitted_.route->deadline(request_.began));
  return {};
}

void RequestHandler::begin_trace() {
  const auto& tracer = state_.telemetry.tracer;
  if (!tracer || request_.method != "POST") return;
  request_.set_field("traceparent",
                     tracer->begin(request_.field("traceparent"), request_.field("tracestate"), request_, record_));
}

// Decided on the head alone, so that a caller without a key is refused before its body takes any memory.
HttpResult<> RequestHandler::admit_head() {
  if (!admitted_.route) admitted_.table = TRY(admit(state_.busy_connections, state_.settings, state_.routes));
  const std::shared_ptr<const KeyRing> keys = state_.keys.get();
  if (!keys) return still_starting();
  admitted_.credential = TRY(authenticate(request_, state_.settings, keys, state_.sign_in.get()));
  return admitted_.credential.unverified_signature ? HttpResult<>() : match();
}

http::Task<HttpResult<>> RequestHandler::admit_once_keys_are_fetched() {
  for (Backoff pace(5ms, 100ms);;) {
    const http::Io io = co_await client_.pause(pace.next());
    if (io == http::Io::closed) co_return caller_left();
    HttpResult<> result = admit_head();
    const bool is_late = Clock::now() > request_.began + longest_wait_for_issuer;
    if (result || result.error().code != fetching_keys_code || is_late) co_return result;
  }
}

// A signature covers the body, so until now the caller has been told nothing of what its key reaches.
HttpResult<> RequestHandler::admit_signed_body() {
  TRY(check_signature(admitted_.credential, request_, reader_.body()));
  TRY(reader_.mark_authenticated());
  return match();
}

HttpResult<> RequestHandler::match() {
  if (const ApiKey* key = admitted_.credential.key()) {
    record_.team = key->team;
    record_.key_id = key->id;
  }
  admitted_.match =
      TRY(admitted_.route ? match_route(request_, admitted_.route->path, *admitted_.route->destination->backend,
                                        *admitted_.table, admitted_.credential.key())
                          : match_route(request_, *admitted_.table, admitted_.credential.key()));
  record_.is_inference = admitted_.match.is_for_engine() && admitted_.match.response_id.empty();
  return {};
}

http::Task<> RequestHandler::respond(HttpResult<> result) {
  // Set if the gateway has an answer of its own to send.
  std::optional<FormattedReply> own;
  const bool is_for_model = admitted_.is_for_model();
  if (result && !is_for_model && admitted_.route->destination) {
    result = co_await forwarder_.to_ordinary_server();
  } else if (result && is_for_model && !is_preflight(request_) && admitted_.match.is_for_engine()) {
    result = co_await forwarder_.to_model();
  } else if (result) {
    HttpResult<FormattedReply> answer = answer_locally();
    if (answer) {
      record_.status = answer->status;
      own = std::move(*answer);
    } else {
      result = std::unexpected(answer.error());
    }
  }
  reader_.release_body();
  if (admitted_.route) end_route_timeout(result);

  if (!result) {
    record_.status = result.error().status;
    record_.error = result.error().code;
  }
  forwarder_.finish();
  if (!result && record_.status != caller_left_status) {
    if (heartbeat_.has_sent_head()) {
      co_await heartbeat_.report(result.error());
    } else {
      own = format_refusal(result.error(), request_);
    }
  }
  const std::string head = own ? format_head(*own) : "";
  state_.telemetry.finish(request_, record_);
  if (own) co_await send(head, own->body);
}

// To all that worked for the request, its timeout has looked like a caller that left.
void RequestHandler::end_route_timeout(HttpResult<>& result) {
  const bool has_timed_out = client_.has_expired() && (!result || !record_.error.empty());
  client_.expire_at(TimePoint::max());
  if (!has_timed_out) return;
  const auto timeout =
      refuse(504, "route_timeout", "a timeout of the HTTPRoute {} has passed", admitted_.route->rule->route);
  record_.error = timeout.error().code;
  if (!result || !record_.first_byte) result = timeout;
}

HttpResult<FormattedReply> RequestHandler::answer_locally() const {
  if (admitted_.route && !admitted_.route->destination) {
    return FormattedReply{.status = admitted_.route->filters->redirect->status,
                          .headers = {{"Location", admitted_.route->path}}};
  }
  if (is_preflight(request_)) return FormattedReply{.status = 200, .headers = TRY(answer_preflight(request_))};
  FormattedReply reply{.status = 200};
  switch (admitted_.match.action) {
    case RouteMatch::Action::list_models:
    case RouteMatch::Action::describe_model:
      reply.body = TRY(describe_models(admitted_.match, *admitted_.table, admitted_.credential.key()));
      break;
    case RouteMatch::Action::describe_usage: reply.body = TRY(describe_usage(admitted_.credential.caller.get())); break;
    case RouteMatch::Action::control:
      reply.body = TRY(answer_sagemaker_call(request_.field("x-amz-target"), reader_.body(), *admitted_.table,
                                             admitted_.credential.key()));
      break;
    case RouteMatch::Action::forward:
    case RouteMatch::Action::realtime: std::unreachable();
  }
  return reply;
}

std::string RequestHandler::format_head(const FormattedReply& reply) {
  request_.keep_alive = request_.keep_alive && reader_.is_between_requests() && !state_.is_draining;
  std::string head = format_local_head(reply, request_);
  if (admitted_.route) admitted_.route->edit_response(head);
  record_.sent_status = reply.status;
  record_.sent_bytes = head.size() + reply.body.size();
  return head;
}

http::Task<> RequestHandler::send(std::string_view head, std::string_view body) {
  std::array<std::string_view, 2> pieces{head, request_.method == "HEAD" ? std::string_view() : body};
  const http::Io written = co_await client_.write(pieces, state_.settings.client_timeout);
  request_.keep_alive = request_.keep_alive && written == http::Io::ok;
}

}  // namespace davit::gateway
