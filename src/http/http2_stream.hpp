// One stream of an HTTP/2 connection, which is read and written as one HTTP/1.1 exchange. A Connection can run over it
// in place of a socket, so all that serves and makes requests knows one protocol. Trailers are dropped.
#pragma once

#include <functional>
#include <span>

#include "http/buffer.hpp"
#include "http/parser.hpp"

namespace davit::http {

class Http2Session;

class Http2Stream {
 public:
  // `id` is zero for a stream that this side is to open.
  Http2Stream(Http2Session& session, std::int32_t id);

  // `on_change` is called, at times from inside the calls below, when the three that follow it may have changed.
  void attach(std::function<void()> on_change);
  [[nodiscard]] bool has_input() const;
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] bool is_closed() const { return session_ == nullptr; }

  // Appends all that has arrived, and lets the peer send as much again. False if nothing has.
  bool receive(Buffer& into);
  // Returns how many bytes it took, which is none while there is no room.
  size_t send(std::span<const std::string_view> pieces);
  // The peer may then finish its own message after `detach`, though nobody reads it.
  void finish_writing() { lets_peer_finish_ = true; }
  // Resets the stream, unless it is a whole response that has only to be delivered.
  void detach();

 private:
  friend class Http2Session;

  void on_field(std::string_view name, std::string_view value);
  void on_head(bool ends_stream);
  void on_data(std::string_view bytes);
  void on_end();
  void on_close();
  // Moves the start of the outgoing body into `room`, and returns its size.
  size_t take_output(std::span<char> room);
  [[nodiscard]] bool has_sent_all() const { return has_sent_head_ && parser_.done() && outgoing_.empty(); }

  Result<> translate_output();
  Result<> submit_head(const Head& head);
  void notify() const;

  // Null once the stream has closed.
  Http2Session* session_;
  std::int32_t id_;
  const bool is_server_;
  std::function<void()> on_change_;
  bool is_for_head_method_ = false;
  bool lets_peer_finish_ = false;
  // What arrives after that is dropped.
  bool is_detached_ = false;

  // The incoming head, as it is collected.
  std::string method_;
  std::string target_;
  std::string authority_;
  std::string status_;
  std::string cookies_;
  std::string fields_;
  bool has_length_ = false;
  bool has_head_ = false;
  // What `receive` has yet to give.
  std::string head_;
  Buffer incoming_;
  bool is_chunked_ = false;
  bool owes_last_chunk_ = false;

  // What `send` has taken: as HTTP/1.1, and then as the body alone.
  Buffer unparsed_;
  Parser parser_;
  bool has_sent_head_ = false;
  Buffer outgoing_;
};

}  // namespace davit::http
