#include "gateway/server/request_handler.hpp"

#include "gateway/dispatch/admission.hpp"
#include "gateway/dispatch/forward.hpp"
#include "gateway/dispatch/pass_through.hpp"
#include "gateway/dispatch/scheduling.hpp"
#include "gateway/request/cors.hpp"
#include "gateway/request/headers.hpp"
#include "gateway/server/background_response.hpp"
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
  const bool is_for_model = !route_ || route_->is_for_model();
  if (is_for_model) apply_cors(state_.settings.cors_origins, request_);
  if (!is_for_model && route_->destination && route_->destination->picker) {
    result = co_await reader_.read_body(request_, false);
  }
  // A browser's preflight carries no key.
  if (result && is_for_model && !is_preflight(request_)) {
    begin_trace();
    result = admit_head();
    if (!result && result.error().code == fetching_keys_code) result = co_await admit_once_keys_are_fetched();
    if (result) result = co_await reader_.read_body(request_, !credential_.unverified_signature);
    if (result && credential_.unverified_signature) result = admit_signed_body();
  }
  record_.received_bytes = request_.head_bytes + reader_.body().size();
  record_.reading = Clock::now() - request_.began;
  co_return result;
}

HttpResult<> RequestHandler::follow_route() {
  table_ = TRY(admit(state_.busy_connections, state_.settings, state_.routes));
  route_ = TRY(choose_route(table_->gateways, port_, reader_.head(), request_));
  record_.route = route_->rule->route;
  client_.expire_at(route_->deadline(request_.began));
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
  if (!route_) table_ = TRY(admit(state_.busy_connections, state_.settings, state_.routes));
  const std::shared_ptr<const KeyRing> keys = state_.keys.get();
  if (!keys) return still_starting();
  credential_ = TRY(authenticate(request_, state_.settings, keys, state_.sign_in.get()));
  return credential_.unverified_signature ? HttpResult<>() : match();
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
  TRY(check_signature(credential_, request_, reader_.body()));
  TRY(reader_.mark_authenticated());
  return match();
}

HttpResult<> RequestHandler::match() {
  if (const ApiKey* key = credential_.key()) {
    record_.team = key->team;
    record_.key_id = key->id;
  }
  match_ = TRY(route_ ? match_route(request_, route_->path, *route_->destination->backend, *table_, credential_.key())
                      : match_route(request_, *table_, credential_.key()));
  record_.is_inference = match_.is_for_engine() && match_.response_id.empty();
  return {};
}

http::Task<> RequestHandler::respond(HttpResult<> result) {
  // Set if the gateway has an answer of its own to send.
  std::optional<FormattedReply> own;
  const bool is_for_model = !route_ || route_->is_for_model();
  if (result && !is_for_model && route_->destination) {
    result = co_await pass_ordinary_request();
  } else if (result && is_for_model && !is_preflight(request_) && match_.is_for_engine()) {
    result = co_await forward_request();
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
  picker_.reset();
  if (route_) end_route_timeout(result);

  if (!result) {
    record_.status = result.error().status;
    record_.error = result.error().code;
  }
  if (credential_.caller && record_.is_inference) credential_.caller->charge(usage_of(record_), permits_);
  permits_.reset();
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

http::Task<HttpResult<>> RequestHandler::forward_request() {
  const HttpResult<const Backend*> found = choose_backend();
  if (!found) co_return std::unexpected(found.error());
  RequestContext context = make_context(own_path_.empty() ? match_.path : own_path_);
  targets_ = find_targets(context, {.backend = **found, .is_pinned = match_.backend != nullptr}, *table_);
  if (route_) targets_.front().subset = route_->destination->subset;
  // A long response must not keep an old table in memory.
  table_.reset();

  const Downstream downstream = this->downstream();
  heartbeat_.start(context.path, parsed_.streamed);
  if (context.caller != nullptr) {
    HttpResult<Permits> permits = co_await acquire_permits(context, targets_, downstream, state_.settings);
    if (!permits) co_return std::unexpected(std::move(permits.error()));
    permits_.emplace(std::move(*permits));
  }
  HttpResult<> result;
  if (route_ && route_->destination->picker) result = co_await ask_picker(context);
  if (!result) co_return result;
  http::Task<HttpResult<>> forwarding = match_.action == RouteMatch::Action::realtime
                                            ? pass_to_pool(worker_.dispatch, context, downstream, targets_.front())
                                            : forward(worker_.dispatch, context, downstream, targets_);
  result = co_await forwarding;
  if (!record_.unfinished_response.empty()) follow_in_background();
  co_return result;
}

http::Task<HttpResult<>> RequestHandler::pass_ordinary_request() {
  table_.reset();
  const Destination& destination = *route_->destination;
  const Downstream downstream = this->downstream();
  RequestContext context = make_context(route_->path);
  if (!destination.backend) co_return co_await pass_to_service(worker_.dispatch, context, downstream, destination);
  record_.endpoint = destination.backend->endpoint;
  targets_.push_back({.backend = *destination.backend, .subset = destination.subset});
  HttpResult<> picked;
  if (destination.picker) picked = co_await ask_picker(context);
  if (!picked) co_return picked;
  co_return co_await pass_to_pool(worker_.dispatch, context, downstream, targets_.front());
}

RequestContext RequestHandler::make_context(std::string_view path) {
  return {.request = request_,
          .record = record_,
          .body = reader_.body(),
          .parsed = parsed_,
          .path = path,
          .caller = credential_.caller.get(),
          .stored = stored_ ? &*stored_ : nullptr,
          .route = route_ ? &*route_ : nullptr};
}

// There is nothing to pick for a stored response, or while a fallback stands in for the pool.
http::Task<HttpResult<>> RequestHandler::ask_picker(RequestContext& context) {
  const bool falls_back = !targets_.front().has_replica() && std::ranges::any_of(targets_, &Target::has_replica);
  if (stored_ || falls_back) co_return HttpResult<>();
  picker_ = std::make_unique<PickerCall>(worker_.dispatch, *route_->destination->picker);
  const Downstream downstream = this->downstream();
  const HttpResult<> chosen = co_await picker_->choose(context, downstream, targets_.front());
  context.picker = picker_.get();
  if (!chosen || !picker_->new_body()) co_return chosen;
  context.body = *picker_->new_body();
  if (!route_->is_for_model()) co_return chosen;
  HttpResult<ParsedBody> parsed = scan_body(context.body, request_.content_type, state_.settings.max_json_depth);
  if (!parsed) co_return std::unexpected(parsed.error());
  record_.is_model_listed = record_.is_model_listed && parsed->model == parsed_.model;
  parsed_ = std::move(*parsed);
  record_.model = parsed_.model;
  co_return chosen;
}

// To all that worked for the request, its timeout has looked like a caller that left.
void RequestHandler::end_route_timeout(HttpResult<>& result) {
  const bool has_timed_out = client_.has_expired() && (!result || !record_.error.empty());
  client_.expire_at(TimePoint::max());
  if (!has_timed_out) return;
  const auto timeout = refuse(504, "route_timeout", "a timeout of the HTTPRoute {} has passed", route_->rule->route);
  record_.error = timeout.error().code;
  if (!result || !record_.first_byte) result = timeout;
}

void RequestHandler::follow_in_background() {
  Telemetry& telemetry = state_.telemetry;
  const auto fallback = std::ranges::find(targets_, record_.model, &Target::fallback_model);
  follow_response(worker_, {.engine_id = record_.unfinished_response,
                            .pool = (fallback == targets_.end() ? targets_.front() : *fallback).backend.pool,
                            .replica = record_.replica,
                            .endpoint = record_.endpoint,
                            .caller = credential_.caller,
                            .permits = std::move(permits_),
                            .labels = telemetry.usage ? telemetry.usage->counter().labels_of(record_)
                                                      : usage::Labels<std::string>(),
                            .series = telemetry.metrics.series_for(record_),
                            .estimate = std::exchange(record_.tokens, {})});
}

HttpResult<const Backend*> RequestHandler::choose_backend() {
  const auto by_content = match_.action == RouteMatch::Action::realtime ? &RequestHandler::backend_by_query
                                                                        : &RequestHandler::backend_by_body;
  const Backend* found = TRY(match_.response_id.empty() ? (this->*by_content)() : backend_by_response());
  record_backend(*found, *table_, record_);
  if (const std::string_view previous = parsed_.previous_response_id; !previous.empty() && previous != "null") {
    stored_ = TRY(find_response(text_of(previous), {found, 1}, team_secret_of(credential_.caller.get())));
  }
  return found;
}

HttpResult<const Backend*> RequestHandler::backend_by_body() {
  parsed_ = TRY(scan_body(reader_.body(), request_.content_type, state_.settings.max_json_depth));
  // From here on, a declared adapter in SageMaker's header is treated as one in the body, whose name must be replaced.
  const std::string_view in_header = request_.field(adapter_header);
  if (match_.backend != nullptr && match_.path == "/invocations" &&
      match_.backend->endpoint->adapters.find(in_header) != nullptr) {
    parsed_.model = in_header;
    request_.set_field(adapter_header, "");
  }
  record_.model = parsed_.model;
  if (record_.span) record_.span->on_request(match_.path, reader_.body(), parsed_.model, parsed_.max_output_tokens);
  return find_backend(match_, parsed_, *table_, credential_.key());
}

HttpResult<const Backend*> RequestHandler::backend_by_response() {
  const std::string_view id = match_.response_id;
  const std::span backends = match_.backend != nullptr ? std::span(match_.backend, 1) : std::span(table_->backends);
  stored_ = TRY(find_response(id, backends, team_secret_of(credential_.caller.get())));
  if (!may_address(credential_.key(), *stored_->backend, *table_)) TRY(find_response(id, {}, {}));
  own_path_ = fmt::format("{}/{}{}", responses_path, stored_->engine_id, std::string_view(id.end(), match_.path.end()));
  return stored_->backend;
}

HttpResult<const Backend*> RequestHandler::backend_by_query() {
  parsed_.model = http::find_parameter(request_.target, "model").value_or("");
  record_.model = parsed_.model;
  if (parsed_.model.empty() && match_.backend == nullptr && !table_->static_backend) {
    return refuse(400, "missing_model", "the query has no model; GET /v1/models lists the names");
  }
  return find_backend(match_, parsed_, *table_, credential_.key());
}

HttpResult<FormattedReply> RequestHandler::answer_locally() const {
  if (route_ && !route_->destination) {
    return FormattedReply{.status = route_->filters->redirect->status, .headers = {{"Location", route_->path}}};
  }
  if (is_preflight(request_)) return FormattedReply{.status = 200, .headers = TRY(answer_preflight(request_))};
  FormattedReply reply{.status = 200};
  switch (match_.action) {
    case RouteMatch::Action::list_models:
    case RouteMatch::Action::describe_model:
      reply.body = TRY(describe_models(match_, *table_, credential_.key()));
      break;
    case RouteMatch::Action::describe_usage: reply.body = TRY(describe_usage(credential_.caller.get())); break;
    case RouteMatch::Action::control:
      reply.body =
          TRY(answer_sagemaker_call(request_.field("x-amz-target"), reader_.body(), *table_, credential_.key()));
      break;
    case RouteMatch::Action::forward:
    case RouteMatch::Action::realtime: std::unreachable();
  }
  return reply;
}

std::string RequestHandler::format_head(const FormattedReply& reply) {
  request_.keep_alive = request_.keep_alive && reader_.is_between_requests() && !state_.is_draining;
  std::string head = format_local_head(reply, request_);
  if (route_) route_->edit_response(head);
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
