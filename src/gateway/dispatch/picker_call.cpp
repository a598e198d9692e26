#include "gateway/dispatch/picker_call.hpp"

#include "gateway/dispatch/forwarding.hpp"
#include "gateway/protocols/ext_proc.hpp"
#include "gateway/protocols/protocol.hpp"

namespace davit::gateway {
namespace {

using picker::ProcessingRequest;
using picker::ProcessingResponse;

constexpr size_t max_pickers_tried = 3;
// As Envoy sends them. A gRPC server refuses a message of more than 4 MiB.
constexpr size_t max_chunk_bytes = size_t{62} << 10;
// A picker that falls this far behind a response is told no more of it.
constexpr size_t max_backlog_bytes = size_t{1} << 20;
// How long a response waits for the picker's changes to its headers.
constexpr Duration report_timeout = 1s;

Result<ProcessingResponse> parse_reply(std::string_view message) {
  ProcessingResponse reply;
  if (reply.ParseFromArray(message.data(), static_cast<int>(message.size()))) return reply;
  return fail(Code::invalid, "it does not speak ext_proc");
}

// A picker would refuse a request for a pool that has no replica, and so nothing would wake that.
http::Task<HttpResult<>> await_replica(const Forwarding& forwarding) {
  const routing::Request request = forwarding.target.backend.policy->describe(forwarding.routing_input());
  Slot slot(*forwarding.target.backend.pool, request);
  HttpResult<> waited;
  if (slot.was_queued()) waited = co_await forwarding.wait(slot, forwarding.timeouts());
  co_return waited ? slot.result() : waited;
}

// A picker is a tenant's program, so an address that is not the pool's is never called.
Result<> narrow_to(std::string_view destinations, Target& target) {
  std::vector<std::uint64_t> ids;
  for (const std::string_view text : split(destinations, ',')) {
    const std::uint64_t id = replica_id(http::parse_address(trim(text)).value_or(http::Address()));
    if (target.backend.pool->has_replica_for({.subset = {&id, 1}})) ids.push_back(id);
  }
  if (ids.empty()) return fail(Code::not_found, "it named no ready replica of the pool");
  target.subset = {ids.front()};
  std::ranges::sort(ids);
  target.retry_subset = std::move(ids);
  // Any split is the picker's to decide, and the decoder's sidecar's to run.
  target.backend.prefill_pool = nullptr;
  return {};
}

}  // namespace

PickerCall::~PickerCall() {
  if (!call_ || !has_reported_) return;
  send_response_body({}, true);
  call_->finish();
}

http::Task<HttpResult<>> PickerCall::choose(const RequestContext& context, const Downstream& downstream,
                                            Target& target) {
  if (!target.has_replica()) {
    const Forwarding forwarding{target, false, dispatch_, context, downstream};
    const HttpResult<> woken = co_await await_replica(forwarding);
    if (!woken) co_return woken;
  }
  const Result<Answer> answer = co_await ask(context, downstream.client);
  downstream.client.close_together_with(nullptr);
  if (!downstream.client.is_open()) co_return caller_left();
  if (answer && !answer->refusal) co_return answer->refusal;
  const Result<> narrowed = answer ? narrow_to(answer->destinations, target) : Result<>(std::unexpect, answer.error());
  if (narrowed) {
    has_new_body_ = has_new_body_ && body_.view() != context.body;
    if (!has_new_body_) body_.clear();
    co_return HttpResult<>();
  }
  call_.reset();
  edits_.clear();
  has_new_body_ = false;
  if (picker_.fails_open) co_return HttpResult<>();
  co_return refuse(503, "picker_unavailable", "the pool's picker {} has failed: {}", picker_.authority,
                   narrowed.error().message);
}

std::optional<std::string_view> PickerCall::new_body() const {
  return has_new_body_ ? std::optional(body_.view()) : std::nullopt;
}

http::Task<Result<PickerCall::Answer>> PickerCall::ask(const RequestContext& context, http::Channel& client) {
  const Result<> connected = co_await connect(client);
  if (!connected) co_return std::unexpected(connected.error());
  send_request(context);
  const TimePoint deadline = Clock::now() + dispatch_.settings.queue_timeout;
  Answer answer{.has_body = context.body.empty()};
  while (answer.refusal && !(answer.has_headers && answer.has_body)) {
    const Result<std::string_view> message = co_await call_->receive(deadline, dispatch_.settings.max_body_bytes);
    if (!message) co_return std::unexpected(message.error());
    if (const Result<> taken = take(*message, context.request, answer); !taken) {
      co_return std::unexpected(taken.error());
    }
  }
  co_return answer;
}

http::Task<Result<>> PickerCall::connect(http::Channel& client) {
  const Servers& servers = picker_.servers;
  const std::uint64_t first = draw_number();
  for (size_t tried = 0; tried < std::min(servers.size(), max_pickers_tried) && client.is_open(); ++tried) {
    client.close_together_with(nullptr);
    call_.emplace(dispatch_.connections, servers[(first + tried) % servers.size()]);
    client.close_together_with(&call_->channel());
    const http::Io started =
        co_await call_->start(picker_.authority, picker::process_method, dispatch_.settings.connect_timeout);
    if (started == http::Io::ok) co_return Result<>();
  }
  co_return fail(Code::unavailable, "{}", servers.empty() ? "it has no ready pod" : "it cannot be reached");
}

void PickerCall::send_request(const RequestContext& context) {
  const Request& request = context.request;
  ProcessingRequest message;
  message.mutable_protocol_config()->set_request_body_mode(picker::Modes::FULL_DUPLEX_STREAMED);
  message.mutable_protocol_config()->set_response_body_mode(picker::Modes::FULL_DUPLEX_STREAMED);
  ext_proc::Headers& headers = *message.mutable_request_headers();
  picker::add_headers(headers, {{":method", request.method},
                                {":scheme", request.connection->is_tls() ? "https" : "http"},
                                {":authority", request.host},
                                {":path", concatenate({context.path, request.query()})},
                                {"x-request-id", request.id}});
  picker::add_headers(headers, http::fields_in(request.fields));
  headers.set_end_of_stream(context.body.empty());
  call_->send(message.SerializeAsString());
  for (std::string_view rest = context.body; !rest.empty();) {
    message.Clear();
    ext_proc::Body& chunk = *message.mutable_request_body();
    chunk.set_body(std::string(rest.substr(0, max_chunk_bytes)));
    rest.remove_prefix(chunk.body().size());
    chunk.set_end_of_stream(rest.empty());
    call_->send(message.SerializeAsString());
  }
}

Result<> PickerCall::take(std::string_view message, Request& request, Answer& answer) {
  const ProcessingResponse reply = TRY(parse_reply(message));
  if (reply.has_immediate_response()) {
    const ext_proc::ImmediateResponse& own = reply.immediate_response();
    if (own.status().code() < 200 || own.status().code() > 599) return fail(Code::invalid, "its answer has no status");
    for (const http::HeaderEdit& edit : picker::edits_of(own.headers())) {
      if (edit.action == http::HeaderEdit::Action::set) request.response_headers.emplace_back(edit.name, edit.value);
    }
    answer.refusal = std::unexpected(LocalReply{own.status().code(), picker_answer_code, own.body()});
    return {};
  }
  const auto& changes = (reply.has_request_body() ? reply.request_body() : reply.request_headers()).response();
  std::ranges::move(picker::edits_of(changes.header_mutation()), std::back_inserter(edits_));
  if (const std::string_view named = picker::destination_of(reply, edits_); !named.empty()) answer.destinations = named;
  answer.has_headers = answer.has_headers || reply.has_request_headers();
  if (!reply.has_request_body()) return {};

  const auto& mutation = changes.body_mutation();
  const bool is_streamed = mutation.has_streamed_response();
  has_new_body_ = has_new_body_ || is_streamed || mutation.has_body();
  body_.append(is_streamed ? mutation.streamed_response().body() : mutation.body());
  answer.has_body = !is_streamed || mutation.streamed_response().end_of_stream();
  if (body_.size() > dispatch_.settings.max_body_bytes) return fail(Code::too_large, "its body is too long");
  return {};
}

http::Task<> PickerCall::report(const Replica& replica, int status, std::string& head) {
  if (!call_) co_return;
  ProcessingRequest message;
  picker::add_headers(*message.mutable_response_headers(), {{":status", std::to_string(status)}});
  picker::add_headers(*message.mutable_response_headers(), http::fields_in(cut(head, '\n').second));
  picker::set_served_by(message, replica.host);
  call_->send(message.SerializeAsString());
  has_reported_ = true;
  send_response_body(std::exchange(early_body_, {}), false);
  for (const TimePoint deadline = Clock::now() + report_timeout;;) {
    const Result<std::string_view> received = co_await call_->receive(deadline, max_backlog_bytes);
    const Result<ProcessingResponse> reply = received ? parse_reply(*received) : fail(received.error());
    if (reply && !reply->has_response_headers()) continue;
    if (reply) http::edit_head(picker::edits_of(reply->response_headers().response().header_mutation()), head);
    co_return call_->stop_receiving();
  }
}

void PickerCall::observe(std::string_view piece) {
  if (call_ && call_->backlog() + early_body_.size() > max_backlog_bytes) call_.reset();
  if (!call_) return;
  if (has_reported_) return send_response_body(piece, false);
  early_body_ += piece;
}

void PickerCall::send_response_body(std::string_view bytes, bool is_last) {
  if (bytes.empty() && !is_last) return;
  ProcessingRequest message;
  message.mutable_response_body()->set_body(std::string(bytes));
  message.mutable_response_body()->set_end_of_stream(is_last);
  call_->send(message.SerializeAsString());
}

}  // namespace davit::gateway
