// One exchange with one replica, made from an event loop. Everything that the gateway sends to an engine over HTTP goes
// through it, and gains the replica's Host and key.
#pragma once

#include "gateway/request/edited_body.hpp"
#include "gateway/upstream/connection_pool.hpp"

namespace davit::gateway {

// What its views point to must last until it has been sent.
struct UpstreamRequest {
  std::string_view method;
  std::string_view path;
  // With its question mark, or empty.
  std::string_view query;
  // Empty for the replica's own.
  std::string_view host;
  // Header lines: those that came with a caller's request, and those that the gateway adds.
  std::string_view forwarded_fields;
  std::string fields;
  // For X-Request-Id; may be empty.
  std::string_view id;
  EditedBody body;
  // If so, `fields` frame the body, and whoever made the call writes that to its channel.
  bool is_body_streamed = false;
};

inline constexpr const char* json_content_field = "Content-Type: application/json\r\n";

struct UpstreamResponse {
  int status = 0;
  std::string body;
};

class UpstreamCall {
 public:
  enum class Connection : std::uint8_t {
    // An idle one, if there is any.
    pooled,
    fresh,
    // A fresh one to the port that has the replica's metrics, which is not kept.
    metrics_port,
    // A fresh one of HTTP/1.1, whatever the replica speaks otherwise. The answer may be 101.
    upgradable,
  };

  // `now` may be a little old.
  UpstreamCall(ConnectionPool& pool, std::shared_ptr<Replica> replica, Connection kind = Connection::pooled,
               TimePoint now = Clock::now());

  // Makes the whole exchange within `timeout`, for a response that is used only once it is whole.
  http::Task<Result<UpstreamResponse>> fetch(const UpstreamRequest& request, Duration timeout);

  // These make it in steps, for a response that is used as it arrives.
  http::Task<http::Io> connect(Duration timeout);
  http::Task<http::Io> send(const UpstreamRequest& request, Duration timeout);
  http::Task<http::Io> receive(Duration timeout) { return channel().read(input_, timeout); }
  // Whether the head has been received whole. Interim responses are passed over.
  Result<bool> parse_head();
  // The next piece of the body, which is valid until `receive`; empty when all that was received has been given.
  Result<std::string_view> next_piece();
  // In place of those two, for a response that is used only once it is whole. True when it is.
  Result<bool> collect(UpstreamResponse& response);
  // Gives the connection to the pool if it can carry another call. Nothing may follow this.
  void release(TimePoint now);

  // Whether an earlier call has used the connection, which then needs no `connect`.
  [[nodiscard]] bool is_reused() const { return is_reused_; }
  [[nodiscard]] http::Channel& channel() const { return connection_->channel; }
  // What has been received and not parsed.
  [[nodiscard]] http::Buffer& input() { return input_; }
  // Its views are valid until `receive`.
  [[nodiscard]] const http::Head& head() const { return connection_->parser.head(); }
  [[nodiscard]] bool is_complete() const { return connection_->parser.done(); }
  // Whether only the end of the connection marks the end of the body.
  [[nodiscard]] bool ends_at_close() const { return connection_->parser.ends_at_close(); }

 private:
  [[nodiscard]] bool is_shareable() const { return kind_ == Connection::pooled || kind_ == Connection::fresh; }
  [[nodiscard]] bool uses_http2() const { return replica_->spec.speaks_http2 && is_shareable(); }

  ConnectionPool& pool_;
  std::shared_ptr<Replica> replica_;
  Connection kind_;
  std::unique_ptr<UpstreamConnection> connection_;
  bool is_reused_;
  bool is_for_head_method_ = false;
  http::Buffer input_;
};

}  // namespace davit::gateway
