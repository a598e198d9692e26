#include "gateway/upstream/grpc_call.hpp"

#include <endian.h>

#include "http/message.hpp"

namespace davit::gateway {
namespace {

// A flag for compression, which is never asked for, and the message's length.
constexpr size_t prefix_bytes = 5;
// The call's owner has deadlines of its own, and ends it sooner.
constexpr Duration longest_stall = 24h;

}  // namespace

http::Task<http::Io> GrpcCall::start(std::string_view authority, std::string_view method, Duration timeout) {
  http::Io io = http::Io::ok;
  if (!upstream_.is_reused()) io = co_await upstream_.connect(timeout);
  if (io != http::Io::ok) co_return io;
  const UpstreamRequest request{
      .method = "POST",
      .path = method,
      .host = authority,
      .fields = "Content-Type: application/grpc\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\n",
      .is_body_streamed = true};
  co_return co_await upstream_.send(request, timeout);
}

void GrpcCall::send(std::string_view message) {
  std::string framed(prefix_bytes, '\0');
  const std::uint32_t length = htobe32(message.size());
  std::memcpy(&framed[1], &length, sizeof length);
  outbox_.append(http::format_chunk(framed.append(message)));
  flush();
}

void GrpcCall::finish() {
  outbox_.append(http::last_chunk);
  flush();
  channel().finish_writing();
}

void GrpcCall::flush() {
  if (!writing_ || writing_->is_done()) writing_.emplace(write_all());
}

http::Task<> GrpcCall::write_all() {
  while (!outbox_.empty()) {
    http::Buffer sending;
    sending.swap(outbox_);
    std::array pieces{sending.view()};
    co_await channel().write(pieces, longest_stall);
  }
}

http::Task<> GrpcCall::discard() {
  for (http::Io io = http::Io::ok; io == http::Io::ok; upstream_.input().clear()) {
    io = co_await upstream_.receive(longest_stall);
  }
}

http::Task<Result<std::string_view>> GrpcCall::receive(TimePoint deadline, size_t max_bytes) {
  while (true) {
    const Result<std::optional<std::string_view>> message = take_message(max_bytes);
    if (!message) co_return std::unexpected(message.error());
    if (*message) co_return **message;
    const http::Io io = co_await upstream_.receive(deadline - Clock::now());
    if (io == http::Io::timed_out) co_return fail(Code::expired, "it did not answer in time");
    if (io != http::Io::ok) co_return fail(Code::unavailable, "it broke off");
  }
}

Result<std::optional<std::string_view>> GrpcCall::take_message(size_t max_bytes) {
  has_head_ = has_head_ || TRY(upstream_.parse_head());
  if (!has_head_) return std::nullopt;
  if (upstream_.head().status != 200) return fail(Code::unavailable, "it answered {}", upstream_.head().status);
  for (std::string_view piece; !(piece = TRY(upstream_.next_piece())).empty();) inbox_.append(piece);
  if (const std::string_view held = inbox_.view(); held.size() >= prefix_bytes) {
    std::uint32_t length = 0;
    std::memcpy(&length, &held[1], sizeof length);
    length = be32toh(length);
    if (length > max_bytes) return fail(Code::too_large, "it sent a message of {} bytes", length);
    if (held.size() >= prefix_bytes + length) {
      inbox_.drop_front(prefix_bytes + length);
      return held.substr(prefix_bytes, length);
    }
  }
  if (upstream_.is_complete()) return fail(Code::unavailable, "it ended the call without an answer");
  return std::nullopt;
}

}  // namespace davit::gateway
