#include "gateway/dispatch/heartbeat.hpp"

#include "base/pattern.hpp"
#include "gateway/protocols/event_stream.hpp"
#include "gateway/protocols/protocol.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {

void Heartbeat::start(std::string_view path, bool streamed, std::span<const http::HeaderEdit> edits) {
  if (!request_.is_proxied || request_.dialect != Dialect::openai || settings_.heartbeat_interval == 0s) return;
  // Audio comes in many forms, and an endpoint's own path may give any.
  constexpr std::string_view gives_json = "^/v1/(embeddings|images/.*|moderations)$|/(rerank|score|classify)$";
  is_on_ = generates_text(path) || (!streamed && matches_pattern(path, gives_json));
  streamed_ = streamed;
  edits_ = edits;
  note_sent(request_.began + record_.reading);
}

http::Task<http::Io> Heartbeat::beat() {
  std::string head;
  if (!record_.first_byte && !std::exchange(has_sent_head_, true)) {
    http::Headers headers = request_.response_headers;
    // A fallback may yet serve.
    std::erase_if(headers, [](const auto& field) { return field.first == served_model_header; });
    headers.emplace_back("Content-Type", streamed_ ? http::event_stream_type : http::json_type);
    headers.emplace_back("X-Request-Id", request_.id);
    headers.emplace_back("X-Accel-Buffering", "no");
    if (request_.is_http_1_1) headers.emplace_back("Transfer-Encoding", "chunked");
    // By the time that this answer ends, the gateway may be stopping.
    headers.emplace_back("Connection", "close");
    request_.keep_alive = false;
    record_.sent_status = 200;
    head = http::format_head(200, headers);
    http::edit_head(edits_, head);
  }
  note_sent(Clock::now());
  return send(std::move(head), streamed_ ? ":\n\n" : " ", false);
}

http::Task<http::Io> Heartbeat::report(const LocalReply& reply) {
  LocalReply told = reply;
  if (reply.code == model_error_code) {
    told.message = text_at_or(parse_json(reply.message).value_or(Json()), "error.message", reply.message);
  }
  record_.sent_status = 200;
  const Protocol& protocol = protocol_of(request_.dialect);
  std::string body =
      streamed_ ? protocol.format_stream_error(told, request_.id) : protocol.format_error(told, request_.id).body;
  const http::Io outcome = co_await send({}, std::move(body), streamed_);
  if (!streamed_ && !request_.is_http_1_1) client_.abort();
  co_return outcome;
}

http::Task<http::Io> Heartbeat::send(std::string head, std::string body, bool is_last) {
  if (request_.is_http_1_1) body = http::format_chunk(body).append(is_last ? http::last_chunk : "");
  record_.sent_bytes += head.size() + body.size();
  std::array<std::string_view, 2> pieces{head, body};
  const http::Io outcome = co_await client_.write(pieces, settings_.client_timeout);
  if (outcome != http::Io::ok) client_.close();
  co_return outcome;
}

}  // namespace davit::gateway
