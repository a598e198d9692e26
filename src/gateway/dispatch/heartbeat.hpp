// A reverse proxy hangs up on an answer that is silent for a minute, as one is while a model starts, reads a long
// prompt, or writes an answer that is not streamed. So a request that came through one is sent bytes that mean nothing:
// a comment in a stream, or a space before JSON. The first commits the answer to status 200.
#pragma once

#include "gateway/request/request.hpp"
#include "gateway/settings.hpp"
#include "gateway/telemetry/request_record.hpp"
#include "http/channel.hpp"
#include "http/header_edits.hpp"

namespace davit::gateway {

class Heartbeat {
 public:
  Heartbeat(http::Channel& client, Request& request, RequestRecord& record, const Settings& settings)
      : client_(client), request_(request), record_(record), settings_(settings) {}

  // Does nothing unless the request came through a proxy, and the form of the answer to this path is known.
  // `edits` are the route's, and must outlive this.
  void start(std::string_view path, bool streamed, std::span<const http::HeaderEdit> edits);
  // Until the next is due; Duration::max() if none will be.
  [[nodiscard]] Duration time_left() const { return is_on_ ? due_ - Clock::now() : Duration::max(); }
  void note_sent(TimePoint now) { due_ = now + settings_.heartbeat_interval; }
  http::Task<http::Io> beat();

  // Whether it has sent the answer's head, which announces chunks to a caller that speaks HTTP/1.1.
  [[nodiscard]] bool has_sent_head() const { return has_sent_head_; }
  // Ends such an answer so that no client takes it for a success: a stream with an error event, and any other by
  // cutting the connection.
  http::Task<http::Io> report(const LocalReply& reply);

 private:
  http::Task<http::Io> send(std::string head, std::string body, bool is_last);

  http::Channel& client_;
  Request& request_;
  RequestRecord& record_;
  const Settings& settings_;
  std::span<const http::HeaderEdit> edits_;
  bool is_on_ = false;
  bool streamed_ = false;
  bool has_sent_head_ = false;
  TimePoint due_;
};

}  // namespace davit::gateway
