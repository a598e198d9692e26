#include "gateway/request/request_reader.hpp"

#include "http/message.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;

// A body may take the client timeout, and a second more for each of these that has arrived.
constexpr size_t slowest_bytes_per_second = size_t{8} << 10;
// A declared length is only a claim, so memory is set aside at most this far ahead of what has arrived.
constexpr size_t max_read_ahead = size_t{1} << 20;
constexpr Duration linger_time = 5s;

}  // namespace

RequestReader::RequestReader(http::Channel& client, const Settings& settings, BodyBudget& budget)
    : client_(client),
      settings_(settings),
      parser_(http::Parser::Kind::request, settings.max_header_bytes),
      reservation_(budget, settings) {}

Task<bool> RequestReader::await_request(Duration timeout) {
  if (!input_.empty()) co_return true;
  const Io outcome = co_await client_.read(input_, timeout, expected_bytes_);
  co_return outcome == Io::ok;
}

Task<HttpResult<>> RequestReader::read_head(Request& request) {
  is_between_requests_ = false;
  Result<size_t> used = parser_.parse_head(input_.view());
  while (used && *used == 0) {
    const Io outcome = co_await client_.read(input_, request.began + settings_.client_timeout - Clock::now());
    if (outcome != Io::ok) co_return explain(outcome);
    used = parser_.parse_head(input_.view());
  }
  if (failed_with(used, Code::too_large)) {
    co_return refuse(431, "headers_too_large", "{} (--max-header-size)", used.error().message);
  }
  if (!used) co_return refuse(400, "malformed_request", "{}", used.error().message);
  request.head_bytes = *used;
  input_.drop_front(*used);
  is_between_requests_ = parser_.done();
  co_return request.read_head(parser_.head());
}

Task<HttpResult<>> RequestReader::read_body(const Request& request, bool is_authenticated) {
  reservation_.restart(is_authenticated);
  const bool chunked = parser_.head().chunked;
  const size_t length = parser_.head().content_length.value_or(0);
  HttpResult<> result = reservation_.check_length(length);
  if (result && request.expects_continue) co_await ask_for_body(request);
  while (result) {
    result = chunked ? decode_chunks() : HttpResult<>();
    const size_t held = chunked ? decoded_.size() : std::min(input_.size(), length);
    if (result) result = reservation_.grow_to(held);
    if (!result || (chunked ? parser_.done() : held == length)) break;

    const Duration timeout = settings_.client_timeout;
    const Duration left = request.began + timeout + 1s * (held / slowest_bytes_per_second) - Clock::now();
    const Io outcome =
        co_await client_.read(input_, std::min(timeout, left), chunked ? 0 : std::min(length - held, max_read_ahead));
    result = explain(outcome);
  }
  if (!result) co_return result;
  body_ = chunked ? decoded_.view() : input_.view().substr(0, length);
  input_.drop_front(length);
  expected_bytes_ = is_authenticated ? std::min((request.head_bytes + length) * 9 / 8, max_read_ahead) : 0;
  is_between_requests_ = true;
  co_return result;
}

Task<> RequestReader::ask_for_body(const Request& request) {
  std::array pieces{http::continue_line};
  const bool is_awaited = request.expects_continue && input_.empty() && !parser_.done();
  if (is_awaited) co_await client_.write(pieces, settings_.client_timeout);
}

Task<HttpResult<std::string_view>> RequestReader::read_piece() {
  while (true) {
    const Result<http::Parser::Piece> piece = parser_.parse_body(input_.view());
    if (!piece) co_return refuse(400, "malformed_request", "{}", piece.error().message);
    input_.drop_front(piece->used);
    is_between_requests_ = parser_.done();
    if (is_between_requests_ || !piece->data.empty()) co_return piece->data;
    if (piece->used > 0) continue;
    const Io outcome = co_await client_.read(input_, settings_.client_timeout);
    if (outcome != Io::ok) co_return std::unexpected(explain(outcome).error());
  }
}

HttpResult<> RequestReader::mark_authenticated() {
  reservation_.restart(true);
  return reservation_.grow_to(body_.size());
}

void RequestReader::release_body() {
  body_ = {};
  decoded_.clear();
  if (!is_between_requests_) input_.clear();
  // The start of a next request must not keep this one's memory.
  const std::string next(input_.view());
  input_.clear();
  if (!next.empty()) input_.append(next);
  reservation_.release();
}

Task<> RequestReader::discard_input() {
  client_.finish_writing();
  const TimePoint deadline = Clock::now() + linger_time;
  for (Io outcome = Io::ok; outcome == Io::ok && Clock::now() < deadline;) {
    input_.clear();
    outcome = co_await client_.read(input_, deadline - Clock::now());
  }
}

HttpResult<> RequestReader::decode_chunks() {
  while (true) {
    const Result<http::Parser::Piece> piece = parser_.parse_body(input_.view());
    if (!piece) return refuse(400, "malformed_request", "{}", piece.error().message);
    if (piece->used == 0) return {};
    TRY(reservation_.check_length(decoded_.size() + piece->data.size()));
    decoded_.append(piece->data);
    input_.drop_front(piece->used);
  }
}

HttpResult<> RequestReader::explain(Io outcome) const {
  if (outcome == Io::ok) return {};
  if (outcome == Io::closed) return caller_left();
  return refuse(408, "request_timeout", "the request arrived too slowly (--client-timeout, {})",
                format_duration(settings_.client_timeout));
}

}  // namespace davit::gateway
