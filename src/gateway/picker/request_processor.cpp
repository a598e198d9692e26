#include "gateway/picker/request_processor.hpp"

#include "gateway/dispatch/scheduling.hpp"
#include "gateway/picker/pool_choice.hpp"
#include "gateway/request/edited_body.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway::picker {
namespace {

using http::Task;
using Visibility = ResponseObserver::Visibility;

// Envoy's default limit on a message from the picker is a little more.
constexpr size_t max_chunk_bytes = 62'000;
constexpr size_t max_fallbacks = 2;

// In both, the proxy holds the headers back, and sends the body, or as much as its buffer takes, in one message.
bool is_buffered(Modes::BodyMode mode) { return mode == Modes::BUFFERED || mode == Modes::BUFFERED_PARTIAL; }

Visibility visibility_in(Modes::BodyMode mode) {
  if (mode == Modes::NONE) return Visibility::none;
  return is_buffered(mode) ? Visibility::at_end : Visibility::as_it_comes;
}

bool ends_response(const ProcessingRequest& message) {
  return message.response_headers().end_of_stream() || message.response_body().end_of_stream() ||
         message.has_response_trailers();
}

std::unexpected<LocalReply> no_endpoint(bool has_subset) {
  return refuse(503, "no_endpoint", "the pool has no ready endpoint{}", has_subset ? " that the proxy allows" : "");
}

Task<bool> sleep_while_open(Stream& stream, Duration longest) {
  if (stream.is_open()) co_await stream.pause(longest);
  co_return stream.is_open();
}

}  // namespace

Task<> RequestProcessor::run(size_t in_progress) {
  std::optional<ProcessingRequest> opening = co_await stream_.read(settings_.client_timeout);
  if (opening && !opening->has_request_headers()) stream_.reject("a call must begin with the request's headers");
  if (!opening || !stream_.is_open()) co_return;
  take_headers(std::move(*opening));

  const HttpResult<> result = co_await serve(in_progress);
  if (!result) {
    record_.status = result.error().status;
    record_.error = result.error().code;
    if (record_.status != caller_left_status) co_await send(immediate_response(result.error(), request_.id));
  }
  context_.telemetry.finish(request_, record_);
}

void RequestProcessor::take_headers(ProcessingRequest opening) {
  headers_ = std::move(*opening.mutable_request_headers());
  subset_ = subset_hint(opening);
  if (opening.has_protocol_config()) {
    request_mode_ = opening.protocol_config().request_body_mode();
    response_mode_ = opening.protocol_config().response_body_mode();
  }
  if (headers_.end_of_stream()) request_mode_ = Modes::NONE;
  request_.start(Clock::now());
  request_.method = header(":method");
  request_.target = header(":path");
  if (const std::string_view id = header("x-request-id"); !id.empty()) request_.id = shorten(id, 128);
  record_.is_inference = request_.method == "POST";
  if (const auto& tracer = context_.telemetry.tracer; tracer && record_.is_inference) {
    trace_parent_ = tracer->begin(header("traceparent"), header("tracestate"), request_, record_);
  }
}

Task<HttpResult<>> RequestProcessor::serve(size_t in_progress) {
  HttpResult<std::shared_ptr<const RouteTable>> table = admit(in_progress, settings_, context_.routes);
  if (!table) co_return std::unexpected(table.error());
  HttpResult<> result = co_await read_body();
  record_.reading = Clock::now() - request_.began;
  if (result) result = find_backend(**table);
  // A long response must not keep an old table in memory.
  table->reset();
  if (result) result = co_await acquire_slot();
  if (!result) co_return result;

  record_attempt(*slot_, record_);
  co_await send_destination();
  body_.clear();
  reservation_.release();
  co_await follow_response();
  co_return result;
}

// In the other modes the proxy cannot be given a destination once it has sent the body, so the headers must do.
Task<HttpResult<>> RequestProcessor::read_body() {
  if (is_buffered(request_mode_)) {
    ProcessingResponse go_on;
    go_on.mutable_request_headers();
    co_await send(go_on);
  }
  for (bool has_more = is_buffered(request_mode_) || request_mode_ == Modes::FULL_DUPLEX_STREAMED; has_more;) {
    const std::optional<ProcessingRequest> message = co_await stream_.read(settings_.client_timeout);
    if (!message) co_return caller_left();
    if (auto hint = subset_hint(*message)) subset_ = std::move(hint);
    has_trailers_ = message->has_request_trailers();
    has_more = !has_trailers_ && !message->request_body().end_of_stream() && !is_buffered(request_mode_);
    if (const HttpResult<> added = add_to_body(message->request_body().body()); !added) co_return added;
  }
  co_return HttpResult<>();
}

HttpResult<> RequestProcessor::add_to_body(std::string_view bytes) {
  TRY(reservation_.check_length(body_.size() + bytes.size()));
  body_.append(bytes);
  return reservation_.grow_to(body_.size());
}

HttpResult<> RequestProcessor::find_backend(const RouteTable& table) {
  parsed_ = TRY(scan_body(body_.view(), header("content-type"), settings_.max_json_depth));
  record_.model = parsed_.model;
  if (record_.span) record_.span->on_request(request_.path(), body_.view(), parsed_.model, parsed_.max_output_tokens);
  const std::string named = stream_.metadata("x-davit-pool");
  backend_ =
      TRY(choose_pool({named.empty() ? default_pool_ : named, stream_.authority(), subset_, parsed_.model}, table));
  record_backend(backend_, table, record_);
  return {};
}

Task<HttpResult<>> RequestProcessor::acquire_slot() {
  Pool& pool = *backend_.pool;
  if (subset_) allowed_ = replicas_among(*subset_, pool);
  if (subset_ && allowed_.empty()) co_return no_endpoint(true);
  const std::string salt = text_of(parsed_.cache_salt);
  const std::string_view rewrite = header("x-llm-d-model-name-rewrite");
  const RoutingInput input{.parsed = parsed_,
                           .body = body_.view(),
                           .path = request_.path(),
                           .header = std::bind_front(&RequestProcessor::header, this),
                           .salt = salt,
                           .model_override = rewrite.empty() ? header("x-gateway-model-name-rewrite") : rewrite,
                           .subset = allowed_,
                           .sees_first_token = visibility_in(response_mode_) == Visibility::as_it_comes};
  HttpResult<routing::Request> described = co_await describe_request(input, backend_, connections_);
  if (!described) co_return std::unexpected(described.error());
  routing_ = std::move(*described);
  if (!pool.has_replica_for(routing_)) co_return no_endpoint(subset_.has_value());
  if (backend_.prefill_pool) co_return co_await acquire_slots_by_role(input);
  co_return co_await await(slot_.emplace(pool, routing_));
}

Task<HttpResult<>> RequestProcessor::acquire_slots_by_role(const RoutingInput& input) {
  const SplitPlan plan = plan_split(backend_, input, routing_);
  SplitRecord& split = record_.split;
  split = {.is_split = plan.decision.is_split, .reason = plan.decision.reason};
  if (split.is_split) routing_.prefill = routing::Prefill::pending;
  HttpResult<> result = co_await await(slot_.emplace(*backend_.pool, routing_));
  if (!result) co_return result;

  const Replica& decoder = *slot_->replica();
  const bool is_required = plan.is_generation && decoder.spec.transfer.protocol == api::TransferProtocol::sglang;
  if (is_required) {
    split = {.is_split = true, .reason = "required"};
    result = check_sglang_can_split(parsed_);
  }
  if (!result || !split.is_split) co_return result;
  // The decoder may be of another revision than was planned for.
  const bool has_prefill =
      decoder.revision != 0 && backend_.prefill_pool->has_replica_for({.revision = decoder.revision});
  if (has_prefill || is_required) {
    prefill_ = std::make_unique<PrefillBooking>(stream_.loop(), *backend_.prefill_pool, routing_, decoder, record_);
    result = co_await await(prefill_->slot());
    if (result) {
      prefill_->begin(plan.prefill_time);
      // For the decoders that the proxy may fall back to.
      routing_.revision = decoder.revision;
    }
    if (result || is_required || result.error().status == caller_left_status) co_return result;
  }
  // The decoder must be booked anew, as one that reads the prompt.
  prefill_.reset();
  slot_.reset();
  split = {.reason = has_prefill ? "prefill_full" : "no_prefill"};
  routing_.prefill = routing::Prefill::here;
  co_return co_await await(slot_.emplace(*backend_.pool, routing_));
}

Task<HttpResult<>> RequestProcessor::await(Slot& slot) {
  if (slot.was_queued()) {
    const Waiter waiter{
        {settings_.queue_timeout, 0s}, std::bind_front(sleep_while_open, std::ref(stream_)), stream_.waker()};
    const HttpResult<> waited = co_await await_slot(slot, waiter, record_);
    if (!waited) co_return waited;
  }
  co_return slot.result();
}

// Where the pool trusts its callers, one may have named a replica of its own.
void RequestProcessor::name_prefill_replica(ext_proc::HeaderMutation& mutation) const {
  mutation.add_remove_headers(std::string(prefiller_url_header));
  if (prefill_) {
    set_header(mutation, prefiller_header, record_.split.replica->host);
  } else {
    mutation.add_remove_headers(std::string(prefiller_header));
  }
}

Task<> RequestProcessor::send_destination() {
  Strings addresses = slot_->fallbacks(max_fallbacks);
  addresses.insert(addresses.begin(), slot_->replica()->host);
  std::string body;
  for (const EditedBody renamed(body_.view(), parsed_, slot_->model()); const auto piece : renamed.after({})) {
    body += piece;
  }

  ProcessingResponse response;
  const bool is_held = is_buffered(request_mode_);
  ext_proc::Reply& reply = is_held ? *response.mutable_request_body() : *response.mutable_request_headers();
  set_destination(response, reply, addresses);
  if (backend_.prefill_pool) name_prefill_replica(*reply.mutable_response()->mutable_header_mutation());
  if (!trace_parent_.empty()) {
    set_header(*reply.mutable_response()->mutable_header_mutation(), "traceparent", trace_parent_);
  }
  const bool is_renamed = body != body_.view();
  if (is_held ? is_renamed : !body.empty()) {
    set_header(*reply.mutable_response()->mutable_header_mutation(), "content-length", std::to_string(body.size()));
  }
  if (is_held && is_renamed) reply.mutable_response()->mutable_body_mutation()->set_body(body);
  co_await send(response);
  if (request_mode_ != Modes::FULL_DUPLEX_STREAMED) co_return;

  // In this mode the proxy has kept nothing, and sends on only what comes back.
  std::string_view rest = body;
  do {
    const std::string_view chunk = rest.substr(0, max_chunk_bytes);
    rest.remove_prefix(chunk.size());
    response.Clear();
    set_chunk(*response.mutable_request_body(), chunk, rest.empty() && !has_trailers_);
    co_await send(response);
  } while (!rest.empty());
  response.mutable_request_trailers();
  if (has_trailers_) co_await send(response);
}

// A proxy ends its call in the same way whether the caller left or the engine broke off, so neither is blamed.
Task<> RequestProcessor::follow_response() {
  const RequestContext context{.request = request_, .record = record_, .parsed = parsed_, .path = request_.path()};
  ResponseObserver response(context, *slot_, context_.telemetry.metrics);
  // The proxy's last message is answered only once the slot is free for the caller's next request.
  std::optional<ProcessingResponse> last_reply;
  while (!last_reply) {
    const std::optional<ProcessingRequest> message = co_await stream_.read(settings_.answer_timeout);
    if (!message) break;
    ProcessingResponse reply = take(*message, response);
    if (reply.response_case() == ProcessingResponse::RESPONSE_NOT_SET) stream_.reject("the message is out of turn");
    if (ends_response(*message)) {
      last_reply = std::move(reply);
    } else {
      co_await send(reply);
    }
  }
  // OpenAI's clients hang up on a stream's closing event, without waiting for the body to end.
  const bool is_unseen = response.status() != 0 && response_mode_ == Modes::NONE;
  const bool is_whole = last_reply || response.events().is_closed() || is_unseen;
  response.on_end(is_whole ? "" : "cut_short");
  if (prefill_) prefill_->on_response(0);
  if (slot_) record_release(*slot_, record_);
  slot_.reset();
  if (last_reply) co_await send(*last_reply);
}

ProcessingResponse RequestProcessor::take(const ProcessingRequest& message, ResponseObserver& response) {
  ProcessingResponse reply;
  if (message.has_request_body()) reply.mutable_request_body();
  if (message.has_request_trailers()) reply.mutable_request_trailers();
  if (message.has_response_trailers()) reply.mutable_response_trailers();
  if (message.has_response_headers()) {
    reply.mutable_response_headers();
    if (const std::string_view served = served_by(message); !served.empty()) follow_fallback(served, response);
    const ext_proc::Headers& headers = message.response_headers();
    const Visibility visibility = headers.end_of_stream() ? Visibility::none : visibility_in(response_mode_);
    record_.status = parse_number<int>(header_of(headers, ":status")).value_or(0);
    if (prefill_) prefill_->on_response(record_.status);
    response.on_head(record_.status, header_of(headers, "content-type"), visibility);
    if (visibility == Visibility::none || !response.is_success()) response.on_delivery();
  }
  if (message.has_response_body()) {
    const ext_proc::Body& chunk = message.response_body();
    ext_proc::Reply& echo = *reply.mutable_response_body();
    if (response_mode_ == Modes::FULL_DUPLEX_STREAMED) set_chunk(echo, chunk.body(), chunk.end_of_stream());
    if (!chunk.body().empty()) {
      response.on_piece(chunk.body());
      response.on_delivery();
    }
  }
  return reply;
}

// If the proxy has had to use another replica, the request is booked there, unless that one is over its limits.
void RequestProcessor::follow_fallback(std::string_view served, ResponseObserver& response) {
  if (!slot_ || served == slot_->replica()->host) return;
  slot_->note(routing::HealthSignal::server_error);
  slot_.reset();
  allowed_ = replicas_among({std::string(served)}, *backend_.pool);
  routing_.subset = allowed_;
  routing_.streamed = false;
  if (!allowed_.empty()) slot_.emplace(*backend_.pool, routing_);
  if (slot_ && (slot_->was_queued() || !slot_->result())) slot_.reset();
  ++record_.attempts;
  record_.replica = slot_ ? slot_->replica() : nullptr;
  response.on_fallback(slot_ ? &*slot_ : nullptr);
}

}  // namespace davit::gateway::picker
