// Either end of an HTTP/2 connection, by nghttp2. It carries streams, and knows nothing of what they say.
#pragma once

#include <unordered_map>

#include "http/channel.hpp"
#include "http/http2_stream.hpp"

struct nghttp2_session;

namespace davit::http {

// Whether a client that begins with these bytes speaks HTTP/2.
inline bool begins_http2(std::string_view input) { return input.starts_with("PRI "); }

class Http2Session {
 public:
  struct Limits {
    size_t max_head_bytes = default_max_head_bytes;
    // For the connection while no stream is in use, and for each stall in writing.
    Duration idle_timeout;
    Duration write_timeout;
  };
  using OnStream = std::function<void(std::shared_ptr<Http2Stream>)>;

  // With `on_stream` it is the server, and calls that for each request whose head has arrived.
  Http2Session(Channel& channel, Limits limits, OnStream on_stream = {});
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Runs until the connection ends or has been idle. `input` holds what was read from it before.
  Task<> run(Buffer& input);
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  // Whether no stream is attached.
  [[nodiscard]] bool is_idle() const;

  // For a client. Null if the connection can take no more.
  std::shared_ptr<Http2Stream> open_stream();

  // For a server. The first asks the client to open no more streams, and the second refuses any that it does.
  void announce_shutdown();
  void shut_down();

 private:
  friend class Http2Stream;
  struct Callbacks;

  [[nodiscard]] std::string_view scheme() const;
  [[nodiscard]] size_t max_head_bytes() const { return limits_.max_head_bytes; }
  // Returns the stream's id.
  Result<std::int32_t> submit_head(Http2Stream& stream, std::span<const Field> fields, bool has_body);
  Result<> submit_interim_head(std::int32_t id, std::span<const Field> fields);
  // These three write what they have caused, which may close any stream.
  void resume(std::int32_t id);
  void consume(std::int32_t id, size_t count);
  void reset(Http2Stream& stream);
  void note_detached() { used_at_ = Clock::now(); }

  bool take_input(Buffer& input);
  void flush();
  Task<> write_all();
  void close_stream(Http2Stream& stream);
  void close_all_streams();

  Channel& channel_;
  const Limits limits_;
  const OnStream on_stream_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
  // Those that are open.
  std::unordered_map<const Http2Stream*, std::shared_ptr<Http2Stream>> streams_;
  // Those that `on_stream_` has yet to be given.
  std::vector<std::shared_ptr<Http2Stream>> arrived_;
  TimePoint used_at_ = Clock::now();
  bool has_ended_ = false;
  std::optional<Task<>> writing_;
};

}  // namespace davit::http
