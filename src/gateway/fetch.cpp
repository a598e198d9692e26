#include "gateway/fetch.hpp"

namespace davit::gateway {
namespace {

using http::Io;

constexpr size_t max_answer_bytes = size_t{32} << 20;

// Takes what has arrived. True once the answer is whole.
Result<bool> take(http::Parser& parser, http::Buffer& input, Fetched& answer) {
  if (answer.status == 0) {
    const size_t used = TRY(parser.parse_head(input.view()));
    if (used == 0) return false;
    input.drop_front(used);
    answer.status = parser.head().status;
  }
  while (!parser.done()) {
    const http::Parser::Piece piece = TRY(parser.parse_body(input.view()));
    if (piece.used == 0) return false;
    answer.body += piece.data;
    input.drop_front(piece.used);
    if (answer.body.size() > max_answer_bytes) return fail(Code::too_large, "the answer is longer than 32 MiB");
  }
  answer.reusable = parser.head().keep_alive && input.empty();
  return true;
}

}  // namespace

http::Task<Result<Fetched>> fetch(Upstream& upstream, const Replica& replica, const http::SocketAddress& address,
                                  std::span<std::string_view> request, Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  http::Channel& connection = upstream.connection;
  Io outcome = Io::ok;
  if (!connection.is_open()) outcome = co_await upstream.connect(replica, address, timeout);
  if (const std::string_view why = connection.handshake_error(); !why.empty()) {
    co_return fail(Code::unavailable, "TLS failed: {}", why);
  }
  if (outcome != Io::ok) co_return fail(Code::unavailable, "no connection could be made");
  outcome = co_await connection.write(request, deadline - Clock::now());

  Fetched answer;
  http::Buffer input;
  while (outcome == Io::ok) {
    outcome = co_await connection.read(input, deadline - Clock::now());
    if (outcome == Io::closed && answer.status != 0 && upstream.parser.ends_at_close()) co_return answer;
    if (outcome != Io::ok) break;
    const Result<bool> is_whole = take(upstream.parser, input, answer);
    if (!is_whole) co_return std::unexpected(is_whole.error());
    if (*is_whole) co_return answer;
    if (Clock::now() > deadline) outcome = Io::timed_out;
  }
  if (outcome == Io::timed_out) {
    co_return fail(Code::expired, "there was no answer within {}", format_duration(timeout));
  }
  co_return fail(Code::unavailable, "the connection failed");
}

http::Task<Result<Fetched>> fetch(IdleUpstreams& upstreams, std::shared_ptr<Replica> replica,
                                  std::span<std::string_view> request, Duration timeout) {
  std::unique_ptr<Upstream> upstream = upstreams.take(replica, Clock::now());
  if (!upstream) upstream = upstreams.make();
  Result<Fetched> answer = co_await fetch(*upstream, *replica, replica->socket, request, timeout);
  if (answer && answer->reusable) upstreams.keep(replica, std::move(upstream), Clock::now());
  co_return answer;
}

}  // namespace davit::gateway
