#include "gateway/dispatch/proxy.hpp"

#include "gateway/dispatch/picker_call.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;

constexpr std::string_view websocket_fields = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
constexpr std::string_view chunked_field = "Transfer-Encoding: chunked\r\n";

bool is_idempotent(std::string_view method) { return method != "POST" && method != "PATCH"; }

UpstreamCall::Connection connection_for(const RequestContext& context) {
  using enum UpstreamCall::Connection;
  if (context.request.wants_websocket) return upgradable;
  return context.record.attempts == 1 ? pooled : fresh;
}

std::string length_field(std::uint64_t length) { return fmt::format("Content-Length: {}\r\n", length); }

}  // namespace

Proxy::Proxy(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream,
             const std::shared_ptr<Replica>& server, Slot* slot)
    : settings_(dispatch.settings),
      context_(context),
      downstream_(downstream),
      server_(*server),
      slot_(slot),
      streams_body_(!downstream.reader.is_between_requests()),
      upstream_(dispatch.connections, server, connection_for(context)) {
  downstream_.client.close_together_with(&upstream_.channel());
  context.start_attempt(downstream.client);
}

Proxy::~Proxy() { downstream_.client.close_together_with(nullptr); }

Task<Attempt> Proxy::run() {
  Io io = downstream_.client.is_open() ? Io::ok : Io::closed;
  if (io == Io::ok && !upstream_.is_reused()) io = co_await upstream_.connect(settings_.connect_timeout);
  if (io != Io::ok) co_return fail_attempt(io, false);
  // A server may answer and close without reading the whole request, so only its answer tells.
  io = co_await send_head();
  has_sent_all_ = io == Io::ok && !streams_body_;
  if (io == Io::ok && streams_body_) {
    co_await downstream_.reader.ask_for_body(context_.request);
    uploading_.emplace(upload());
  }
  if (io != Io::timed_out) io = co_await await_head();
  if (io != Io::ok) co_return fail_attempt(io, true);

  std::string head = co_await make_response_head();
  Task<> passing = framing_ == Framing::tunnel ? tunnel(std::move(head)) : download(std::move(head));
  co_await passing;
  co_return Attempt();
}

Task<Io> Proxy::send_head() {
  const Request& request = context_.request;
  UpstreamRequest call = context_.to_upstream(EditedBody(context_.body));
  call.is_body_streamed = streams_body_;
  if (request.wants_websocket) call.fields = websocket_fields;
  if (streams_body_) {
    const std::optional<std::uint64_t> length = downstream_.reader.head().content_length;
    call.fields = length ? length_field(*length) : chunked_field;
  }
  co_return co_await upstream_.send(call, settings_.answer_timeout);
}

Task<> Proxy::upload() {
  RequestReader& reader = downstream_.reader;
  const bool is_chunked = reader.head().chunked;
  while (!reader.is_between_requests()) {
    const HttpResult<std::string_view> piece = co_await reader.read_piece();
    // Once the response has begun, the caller may be waiting for more of that.
    if (!piece && piece.error().status == 408 && context_.record.first_byte) continue;
    if (!piece) {
      upload_result_ = std::unexpected(piece.error());
      co_return upstream_.channel().close();
    }
    active_at_ = Clock::now();
    context_.record.received_bytes += piece->size();
    const std::string chunk = is_chunked && !piece->empty() ? http::format_chunk(*piece) : "";
    std::array pieces{is_chunked ? chunk : *piece,
                      is_chunked && reader.is_between_requests() ? http::last_chunk : std::string_view()};
    const Io written = co_await upstream_.channel().write(pieces, settings_.answer_timeout);
    if (written != Io::ok) co_return;
  }
  has_sent_all_ = true;
}

Task<Io> Proxy::await_head() {
  while (true) {
    const Io io = co_await read(upstream_.channel(), upstream_.input());
    if (io != Io::ok) co_return io;
    const Result<bool> has_head = upstream_.parse_head();
    if (!has_head || *has_head) co_return has_head ? Io::ok : Io::closed;
  }
}

Task<std::string> Proxy::make_response_head() {
  const http::Head& response = upstream_.head();
  Request& request = context_.request;
  RequestRecord& record = context_.record;
  record.status = record.sent_status = response.status;
  record.first_byte = active_at_ - request.began;
  if (slot_ != nullptr) slot_->note_first_byte(health_signal_of(response.status == 101 ? 200 : response.status));
  request.keep_alive = request.keep_alive && !downstream_.is_draining && downstream_.reader.is_between_requests();

  std::string head = fmt::format("HTTP/1.1 {} {}\r\nX-Request-Id: {}\r\n", response.status,
                                 http::reason_phrase(response.status), request.id);
  copy_end_to_end_fields(response, head);
  if (response.status == 101) {
    framing_ = Framing::tunnel;
    head += websocket_fields;
  } else if (response.content_length) {
    framing_ = Framing::length;
    head += length_field(*response.content_length);
  } else if (!upstream_.is_complete()) {
    framing_ = request.is_http_1_1 ? Framing::chunks : Framing::close;
    if (request.is_http_1_1) head += chunked_field;
  }
  head += request.keep_alive || framing_ == Framing::tunnel ? "\r\n" : "Connection: close\r\n\r\n";
  if (context_.picker != nullptr) co_await context_.picker->report(server_, response.status, head);
  if (context_.route != nullptr) context_.route->edit_response(head);
  co_return head;
}

Task<> Proxy::download(std::string head) {
  http::Channel& client = downstream_.client;
  RequestRecord& record = context_.record;
  for (Io io = Io::ok;; io = co_await read(upstream_.channel(), upstream_.input())) {
    http::Buffer output;
    const bool is_sound = io == Io::ok && take_body(output).has_value();
    const bool has_closed = io == Io::closed && client.is_open() && upload_result_;
    const bool is_complete = is_sound ? upstream_.is_complete() : has_closed && upstream_.ends_at_close();
    std::array<std::string_view, 3> pieces{head, output.view(),
                                           is_complete && framing_ == Framing::chunks ? http::last_chunk : ""};
    for (const std::string_view piece : pieces) record.sent_bytes += piece.size();
    const Io written = co_await client.write(pieces, settings_.client_timeout);
    head.clear();
    if (is_complete && written == Io::ok) break;
    if (is_sound && written == Io::ok) continue;

    record.error = io == Io::timed_out ? "backend_timeout" : "backend_failed";
    if (written == Io::timed_out) record.error = "caller_too_slow";
    if (written == Io::closed || !client.is_open()) record.error = "caller_left";
    context_.request.keep_alive = false;
    if (framing_ == Framing::close) client.abort();
    co_return;
  }
  uploading_.reset();
  client.close_together_with(nullptr);
  if (has_sent_all_) upstream_.release(active_at_);
}

Result<> Proxy::take_body(http::Buffer& output) {
  for (std::string_view piece; !(piece = TRY(upstream_.next_piece())).empty();) {
    if (context_.picker != nullptr) context_.picker->observe(piece);
    output.append(framing_ == Framing::chunks ? http::format_chunk(piece) : piece);
  }
  return {};
}

// What the caller sent last, such as its closing frame, must still be passed on when it has left.
Task<> Proxy::tunnel(std::string head) {
  http::Channel& client = downstream_.client;
  context_.request.keep_alive = false;
  client.close_together_with(nullptr);
  client.expire_at(TimePoint::max());
  std::array<std::string_view, 1> pieces{head};
  context_.record.sent_bytes += head.size();
  const Io written = co_await client.write(pieces, settings_.client_timeout);
  if (written != Io::ok) co_return;
  uploading_.emplace(pump(client, downstream_.reader.input(), upstream_.channel()));
  co_await pump(upstream_.channel(), upstream_.input(), client);
}

Task<> Proxy::pump(http::Channel& from, http::Buffer& input, http::Channel& to) {
  const bool is_to_caller = &to == &downstream_.client;
  for (Io io = Io::ok; io == Io::ok;) {
    (is_to_caller ? context_.record.sent_bytes : context_.record.received_bytes) += input.size();
    if (is_to_caller && slot_ != nullptr && !input.empty()) slot_->note_output();
    std::array pieces{input.view()};
    io = co_await to.write(pieces, is_to_caller ? settings_.client_timeout : settings_.answer_timeout);
    input.clear();
    if (io == Io::ok) io = co_await read(from, input);
  }
  if (!is_to_caller && !from.is_open()) to.close();
}

Task<Io> Proxy::read(http::Channel& from, http::Buffer& into) {
  for (TimePoint now = Clock::now(); now < active_at_ + settings_.answer_timeout; now = Clock::now()) {
    const Io io = co_await from.read(into, active_at_ + settings_.answer_timeout - now);
    if (io == Io::ok) active_at_ = Clock::now();
    if (io != Io::timed_out) co_return io;
  }
  co_return Io::timed_out;
}

Attempt Proxy::fail_attempt(Io cause, bool was_sent) {
  using enum AttemptResult;
  if (!downstream_.client.is_open()) return {refused, caller_left().error()};
  if (!upload_result_) return {refused, upload_result_.error()};
  if (cause == Io::exhausted) return {out_of_sockets, out_of_descriptors()};
  // A server is within its rights to close a connection that was idle.
  const bool may_be_stale = upstream_.is_reused() && cause == Io::closed && upstream_.input().empty();
  if (slot_ != nullptr && !may_be_stale) slot_->note(routing::HealthSignal::unresponsive);
  if (was_sent && cause == Io::timed_out) {
    return {timed_out,
            {504, "backend_timeout",
             fmt::format("the pod {} sent nothing for {} (--answer-timeout)", server_.name,
                         format_duration(settings_.answer_timeout))}};
  }
  const bool may_repeat = !was_sent || (may_be_stale && !streams_body_ && is_idempotent(context_.request.method));
  return {may_repeat ? unreachable : crashed,
          {502, "backend_failed",
           fmt::format("the pod {} {}", server_.name, was_sent ? "gave no valid answer" : "cannot be reached")}};
}

}  // namespace davit::gateway
