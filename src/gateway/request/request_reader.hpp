// Reads the requests of one connection in turn, within the limits on their size and pace.
#pragma once

#include "gateway/request/body_budget.hpp"
#include "gateway/request/request.hpp"
#include "http/channel.hpp"

namespace davit::gateway {

class RequestReader {
 public:
  RequestReader(http::Channel& client, const Settings& settings, BodyBudget& budget);

  // False when the connection ended, or stayed idle, before another request began.
  http::Task<bool> await_request(Duration timeout);
  http::Task<HttpResult<>> read_head(Request& request);
  // Until `mark_authenticated`, the body of a caller that is not proven comes out of a small budget of its own.
  http::Task<HttpResult<>> read_body(const Request& request, bool is_authenticated);
  HttpResult<> mark_authenticated();

  // These two are in place of `read_body`, for a body that is passed on as it comes. A piece is valid until the next,
  // and only the last can be empty.
  http::Task<> ask_for_body(const Request& request);
  http::Task<HttpResult<std::string_view>> read_piece();
  // What has arrived and not been read, for a connection that turns to another protocol.
  [[nodiscard]] http::Buffer& input() { return input_; }

  // Its views are valid until the body is read.
  [[nodiscard]] const http::Head& head() const { return parser_.head(); }
  // Valid until `release_body`, and followed by http::Buffer::padding readable bytes.
  [[nodiscard]] std::string_view body() const { return body_; }
  void release_body();
  // Whether the next byte on the connection belongs to the next request.
  [[nodiscard]] bool is_between_requests() const { return is_between_requests_; }
  // Closing with input unread resets the connection, and the caller may never see why it was refused.
  http::Task<> discard_input();

 private:
  HttpResult<> decode_chunks();
  [[nodiscard]] HttpResult<> explain(http::Io outcome) const;

  http::Channel& client_;
  const Settings& settings_;
  http::Parser parser_;
  http::Buffer input_;
  // A chunked body, without its framing.
  http::Buffer decoded_;
  std::string_view body_;
  BodyReservation reservation_;
  // The next request is likely to be the last with a little added. Room for that spares a read and a copy.
  size_t expected_bytes_ = 0;
  bool is_between_requests_ = true;
};

}  // namespace davit::gateway
