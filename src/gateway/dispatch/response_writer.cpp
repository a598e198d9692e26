#include "gateway/dispatch/response_writer.hpp"

#include "base/text.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {

void ResponseWriter::begin(const http::Head& head, Framing framing, bool is_event_stream,
                           std::string_view extra_fields) {
  framing_ = framing;
  head_.reserve(256);
  append(head_, {"HTTP/1.1 ", Digits(head.status).view(), " ", http::reason_phrase(head.status),
                 "\r\nX-Request-Id: ", request_.id, "\r\n", extra_fields});
  for (const auto& [name, value] : request_.response_headers) append(head_, {name, ": ", value, "\r\n"});
  // Without it, nginx would pass a stream on only when its buffer is full.
  if (is_event_stream || protocol_.has_frames()) head_ += "X-Accel-Buffering: no\r\n";
  protocol_.append_fields(request_, head, head_);
  if (framing == Framing::length && head.content_length) {
    append(head_, {"Content-Length: ", Digits(*head.content_length).view(), "\r\n"});
  }
  if (framing == Framing::chunks) head_ += "Transfer-Encoding: chunked\r\n";
  head_ += request_.keep_alive ? "\r\n" : "Connection: close\r\n\r\n";
}

void ResponseWriter::add(std::string_view piece) {
  if (framing_ == Framing::length) {
    uncopied_ = piece;
  } else if (!piece.empty()) {
    protocol_.has_frames() ? add_chunk(protocol_.frame(piece)) : add_chunk(piece);
  }
}

void ResponseWriter::add_chunk(std::string_view bytes) {
  if (framing_ == Framing::close) return output_.append(bytes);
  const Digits size(bytes.size(), 16);
  for (const std::string_view part : {size.view(), {"\r\n"}, bytes, {"\r\n"}}) output_.append(part);
}

std::array<std::string_view, 3> ResponseWriter::pending(bool is_last) const {
  return {head_, framing_ == Framing::length ? uncopied_ : output_.view(),
          is_last && framing_ == Framing::chunks ? http::last_chunk : std::string_view()};
}

void ResponseWriter::clear() {
  std::string().swap(head_);
  uncopied_ = {};
  output_.clear();
}

std::string ResponseWriter::format_failure(const LocalReply& reply) const {
  std::string event = protocol_.format_stream_error(reply, request_.id);
  return framing_ == Framing::chunks ? http::format_chunk(event).append(http::last_chunk) : event;
}

}  // namespace davit::gateway
