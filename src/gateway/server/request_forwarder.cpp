#include "gateway/server/request_forwarder.hpp"

#include "gateway/dispatch/admission.hpp"
#include "gateway/dispatch/forward.hpp"
#include "gateway/dispatch/pass_through.hpp"
#include "gateway/dispatch/scheduling.hpp"
#include "gateway/request/headers.hpp"
#include "gateway/server/background_response.hpp"

namespace davit::gateway {

http::Task<HttpResult<>> RequestForwarder::to_model() {
  const HttpResult<const Backend*> found = choose_backend();
  if (!found) co_return std::unexpected(found.error());
  RequestContext context = make_context(own_path_.empty() ? admitted_.match.path : own_path_);
  targets_ =
      find_targets(context, {.backend = **found, .is_pinned = admitted_.match.backend != nullptr}, *admitted_.table);
  if (admitted_.route) targets_.front().subset = admitted_.route->destination->subset;
  admitted_.table.reset();

  std::span<const http::HeaderEdit> response_edits;
  if (admitted_.route) response_edits = admitted_.route->filters->response_headers;
  downstream_.heartbeat.start(context.path, parsed_.streamed, response_edits);
  if (context.caller != nullptr) {
    HttpResult<Permits> permits = co_await acquire_permits(context, targets_, downstream_, worker_.state.settings);
    if (!permits) co_return std::unexpected(std::move(permits.error()));
    permits_.emplace(std::move(*permits));
  }
  HttpResult<> result;
  if (admitted_.route && admitted_.route->destination->picker) result = co_await ask_picker(context);
  if (!result) co_return result;
  http::Task<HttpResult<>> forwarding = admitted_.match.action == RouteMatch::Action::realtime
                                            ? pass_to_pool(worker_.dispatch, context, downstream_, targets_.front())
                                            : forward(worker_.dispatch, context, downstream_, targets_);
  result = co_await forwarding;
  if (!record_.unfinished_response.empty()) follow_in_background();
  co_return result;
}

// Such a request needs no key and may last for long, so they must not take all connections from the models.
http::Task<HttpResult<>> RequestForwarder::to_ordinary_server() {
  admitted_.table.reset();
  const size_t limit = worker_.state.settings.max_connections / 2;
  HttpResult<> result;
  if (++worker_.state.ordinary_requests <= limit) {
    result = co_await pass_through();
  } else {
    result =
        refuse(503, "too_many_connections", "ordinary HTTP has its {} connections, half of --max-connections", limit);
  }
  --worker_.state.ordinary_requests;
  co_return result;
}

http::Task<HttpResult<>> RequestForwarder::pass_through() {
  const Destination& destination = *admitted_.route->destination;
  RequestContext context = make_context(admitted_.route->path);
  if (!destination.backend) co_return co_await pass_to_service(worker_.dispatch, context, downstream_, destination);
  record_.endpoint = destination.backend->endpoint;
  targets_.push_back({.backend = *destination.backend, .subset = destination.subset});
  HttpResult<> picked;
  if (destination.picker) picked = co_await ask_picker(context);
  if (!picked) co_return picked;
  co_return co_await pass_to_pool(worker_.dispatch, context, downstream_, targets_.front());
}

RequestContext RequestForwarder::make_context(std::string_view path) {
  return {.request = request_,
          .record = record_,
          .body = downstream_.reader.body(),
          .parsed = parsed_,
          .path = path,
          .caller = admitted_.credential.caller.get(),
          .stored = stored_ ? &*stored_ : nullptr,
          .route = admitted_.route ? &*admitted_.route : nullptr};
}

// There is nothing to pick for a stored response, or while a fallback stands in for the pool.
http::Task<HttpResult<>> RequestForwarder::ask_picker(RequestContext& context) {
  const bool falls_back = !targets_.front().has_replica() && std::ranges::any_of(targets_, &Target::has_replica);
  if (stored_ || falls_back) co_return HttpResult<>();
  picker_ = std::make_unique<PickerCall>(worker_.dispatch, *admitted_.route->destination->picker);
  const HttpResult<> chosen = co_await picker_->choose(context, downstream_, targets_.front());
  context.picker = picker_.get();
  if (!chosen || !picker_->new_body()) co_return chosen;
  context.body = *picker_->new_body();
  if (!admitted_.route->is_for_model()) co_return chosen;
  HttpResult<ParsedBody> parsed = scan_body(context.body, request_.content_type, worker_.state.settings.max_json_depth);
  if (!parsed) co_return std::unexpected(parsed.error());
  record_.is_model_listed = record_.is_model_listed && parsed->model == parsed_.model;
  parsed_ = std::move(*parsed);
  record_.model = parsed_.model;
  co_return chosen;
}

void RequestForwarder::follow_in_background() {
  Telemetry& telemetry = worker_.state.telemetry;
  const auto fallback = std::ranges::find(targets_, record_.model, &Target::fallback_model);
  follow_response(worker_, {.engine_id = record_.unfinished_response,
                            .pool = (fallback == targets_.end() ? targets_.front() : *fallback).backend.pool,
                            .replica = record_.replica,
                            .endpoint = record_.endpoint,
                            .caller = admitted_.credential.caller,
                            .permits = std::move(permits_),
                            .labels = telemetry.usage ? telemetry.usage->counter().labels_of(record_)
                                                      : usage::Labels<std::string>(),
                            .series = telemetry.metrics.series_for(record_),
                            .estimate = std::exchange(record_.tokens, {})});
}

HttpResult<const Backend*> RequestForwarder::choose_backend() {
  const auto by_content = admitted_.match.action == RouteMatch::Action::realtime ? &RequestForwarder::backend_by_query
                                                                                 : &RequestForwarder::backend_by_body;
  const Backend* found = TRY(admitted_.match.response_id.empty() ? (this->*by_content)() : backend_by_response());
  record_backend(*found, *admitted_.table, record_);
  if (const std::string_view previous = parsed_.previous_response_id; !previous.empty() && previous != "null") {
    stored_ = TRY(find_response(text_of(previous), {found, 1}, team_secret_of(admitted_.credential.caller.get())));
  }
  return found;
}

HttpResult<const Backend*> RequestForwarder::backend_by_body() {
  parsed_ = TRY(scan_body(downstream_.reader.body(), request_.content_type, worker_.state.settings.max_json_depth));
  // From here on, a declared adapter in SageMaker's header is treated as one in the body, whose name must be replaced.
  const std::string_view in_header = request_.field(adapter_header);
  if (admitted_.match.backend != nullptr && admitted_.match.path == "/invocations" &&
      admitted_.match.backend->endpoint->adapters.find(in_header) != nullptr) {
    parsed_.model = in_header;
    request_.set_field(adapter_header, "");
  }
  record_.model = parsed_.model;
  if (record_.span) {
    record_.span->on_request(admitted_.match.path, downstream_.reader.body(), parsed_.model, parsed_.max_output_tokens);
  }
  return find_backend(admitted_.match, parsed_, *admitted_.table, admitted_.credential.key());
}

HttpResult<const Backend*> RequestForwarder::backend_by_response() {
  const std::string_view id = admitted_.match.response_id;
  const std::span backends =
      admitted_.match.backend != nullptr ? std::span(admitted_.match.backend, 1) : std::span(admitted_.table->backends);
  stored_ = TRY(find_response(id, backends, team_secret_of(admitted_.credential.caller.get())));
  if (!may_address(admitted_.credential.key(), *stored_->backend, *admitted_.table)) TRY(find_response(id, {}, {}));
  own_path_ = fmt::format("{}/{}{}", responses_path, stored_->engine_id,
                          std::string_view(id.end(), admitted_.match.path.end()));
  return stored_->backend;
}

HttpResult<const Backend*> RequestForwarder::backend_by_query() {
  parsed_.model = http::find_parameter(request_.target, "model").value_or("");
  record_.model = parsed_.model;
  if (parsed_.model.empty() && admitted_.match.backend == nullptr && !admitted_.table->static_backend) {
    return refuse(400, "missing_model", "the query has no model; GET /v1/models lists the names");
  }
  return find_backend(admitted_.match, parsed_, *admitted_.table, admitted_.credential.key());
}

void RequestForwarder::finish() {
  const auto& caller = admitted_.credential.caller;
  if (caller && record_.is_inference) caller->charge(usage_of(record_), permits_);
  permits_.reset();
  picker_.reset();
}

}  // namespace davit::gateway
