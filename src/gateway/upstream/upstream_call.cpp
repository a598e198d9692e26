#include "gateway/upstream/upstream_call.hpp"

#include "base/text.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;

constexpr size_t max_fetched_bytes = size_t{32} << 20;

}  // namespace

UpstreamCall::UpstreamCall(ConnectionPool& pool, std::shared_ptr<Replica> replica, Connection kind, TimePoint now)
    : pool_(pool),
      replica_(std::move(replica)),
      kind_(kind),
      connection_(kind == Connection::pooled ? pool.take(replica_, now) : nullptr),
      is_reused_(connection_ != nullptr) {
  if (is_reused_) return;
  connection_ = pool.make();
  if (auto stream = uses_http2() && kind == Connection::pooled ? pool.open_stream(*replica_) : nullptr) {
    channel().connect(std::move(stream));
    is_reused_ = true;
  }
}

Task<Io> UpstreamCall::connect(Duration timeout) {
  if (uses_http2()) return pool_.connect_stream(replica_, channel(), timeout);
  const http::SocketAddress& address = kind_ == Connection::metrics_port ? replica_->metrics_socket : replica_->socket;
  return channel().connect(address, replica_->tls, timeout, pool_.max_descriptor());
}

Task<Io> UpstreamCall::send(const UpstreamRequest& request, Duration timeout) {
  std::string head;
  head.reserve(request.forwarded_fields.size() + 256);
  append(head, {request.method, " ", request.path, request.query,
                " HTTP/1.1\r\nHost: ", request.host.empty() ? replica_->authority : request.host, "\r\n",
                replica_->key_line, request.forwarded_fields, request.fields});
  if (!request.id.empty()) append(head, {"X-Request-Id: ", request.id, "\r\n"});
  is_for_head_method_ = request.method == "HEAD";
  if (!request.is_body_streamed && (request.body.size() > 0 || (request.method != "GET" && !is_for_head_method_))) {
    append(head, {"Content-Length: ", Digits(request.body.size()).view(), "\r\n"});
  }
  head += "\r\n";
  EditedBody::Pieces pieces = request.body.after(head);
  co_return co_await channel().write(pieces, timeout);
}

Result<bool> UpstreamCall::parse_head() {
  do {
    const size_t used = TRY(connection_->parser.parse_head(input_.view(), is_for_head_method_));
    if (used == 0) return false;
    input_.drop_front(used);
  } while (head().status / 100 == 1 && (head().status != 101 || kind_ != Connection::upgradable));
  return true;
}

Result<std::string_view> UpstreamCall::next_piece() {
  while (true) {
    const http::Parser::Piece piece = TRY(connection_->parser.parse_body(input_.view()));
    if (piece.used == 0) return {};
    input_.drop_front(piece.used);
    if (!piece.data.empty()) return piece.data;
  }
}

void UpstreamCall::release(TimePoint now) {
  const bool is_reusable = is_complete() && head().keep_alive && input_.empty() && is_shareable();
  if (is_reusable) pool_.keep(replica_, std::move(connection_), now);
}

Task<Result<UpstreamResponse>> UpstreamCall::fetch(const UpstreamRequest& request, Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  Io io = Io::ok;
  if (!is_reused_) io = co_await connect(timeout);
  if (const std::string_view why = channel().handshake_error(); !why.empty()) {
    co_return fail(Code::unavailable, "TLS failed: {}", why);
  }
  if (io != Io::ok) co_return fail(Code::unavailable, "no connection could be made");

  io = co_await send(request, deadline - Clock::now());
  UpstreamResponse response;
  while (io == Io::ok) {
    io = co_await receive(deadline - Clock::now());
    if (io == Io::closed && response.status != 0 && ends_at_close()) co_return response;
    if (io != Io::ok) break;
    const Result<bool> is_whole = collect(response);
    if (!is_whole) co_return std::unexpected(is_whole.error());
    if (*is_whole) {
      release(Clock::now());
      co_return response;
    }
    if (Clock::now() > deadline) io = Io::timed_out;
  }
  if (io == Io::timed_out) co_return fail(Code::expired, "there was no answer within {}", format_duration(timeout));
  co_return fail(Code::unavailable, "the connection failed");
}

Result<bool> UpstreamCall::collect(UpstreamResponse& response) {
  if (response.status == 0) {
    if (!TRY(parse_head())) return false;
    response.status = head().status;
  }
  while (!is_complete()) {
    const std::string_view piece = TRY(next_piece());
    if (piece.empty()) break;
    response.body += piece;
    if (response.body.size() > max_fetched_bytes) return fail(Code::too_large, "the answer is longer than 32 MiB");
  }
  return is_complete();
}

}  // namespace davit::gateway
