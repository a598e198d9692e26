// Turns an engine's response into the bytes that the caller gets, in the caller's protocol. Chunks are framed anew, so
// that an error event can follow wherever the engine stops.
#pragma once

#include <array>

#include "gateway/protocols/protocol.hpp"
#include "http/buffer.hpp"

namespace davit::gateway {

class ResponseWriter {
 public:
  // How the caller is to know where the body ends.
  enum class Framing : std::uint8_t { length, chunks, close };

  explicit ResponseWriter(const Request& request) : request_(request), protocol_(protocol_of(request.dialect)) {}

  // `extra_fields` are header lines.
  void begin(const http::Head& head, Framing framing, bool is_event_stream, std::string_view extra_fields);
  // Whole, until it has been sent.
  [[nodiscard]] std::string& head() { return head_; }
  // For a response whose head a heartbeat has stood in for.
  void drop_head() { head_.clear(); }
  // With Framing::length the piece is not copied, and must last until it has been sent.
  void add(std::string_view piece);

  // What is to be sent now. The views are valid until `clear`.
  [[nodiscard]] std::array<std::string_view, 3> pending(bool is_last) const;
  void clear();
  [[nodiscard]] size_t pending_body_bytes() const { return uncopied_.size() + output_.size(); }
  // All that is to be sent in order to end a stream that has failed.
  [[nodiscard]] std::string format_failure(const LocalReply& reply) const;

  [[nodiscard]] Framing framing() const { return framing_; }
  [[nodiscard]] const Protocol& protocol() const { return protocol_; }

 private:
  void add_chunk(std::string_view bytes);

  const Request& request_;
  const Protocol& protocol_;
  Framing framing_ = Framing::length;
  std::string head_;
  std::string_view uncopied_;
  http::Buffer output_;
};

}  // namespace davit::gateway
