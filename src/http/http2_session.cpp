#include "http/http2_session.hpp"

#include <nghttp2/nghttp2.h>

namespace davit::http {
namespace {

constexpr std::uint32_t max_streams = 100;
constexpr std::uint32_t stream_window = 256U << 10;
constexpr std::uint64_t resets_at_once = 1000;
constexpr std::uint64_t resets_per_second = 33;
// Such as refusals, which a peer that does not read could otherwise pile up.
constexpr size_t max_unsent_frames = 1000;
constexpr size_t max_write_bytes = size_t{64} << 10;
// How long a peer has to read the last frames and hang up.
constexpr Duration closing_time = 1s;

std::string_view text_of(const std::uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies them, and puts the names in lower case.
std::vector<nghttp2_nv> to_pairs(std::span<const Field> fields) {
  const auto bytes_of = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> pairs;
  pairs.reserve(fields.size());
  for (const auto& [name, value] : fields) {
    pairs.push_back({bytes_of(name), bytes_of(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  return pairs;
}

bool ends_stream(const nghttp2_frame& frame) {
  const bool is_of_message = frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA;
  return is_of_message && (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

// They only note what has happened. Whoever uses a stream hears of it later, from the event loop.
struct Http2Session::Callbacks {
  static Http2Session& owner(void* self) { return *static_cast<Http2Session*>(self); }
  static Http2Stream* find(nghttp2_session* session, std::int32_t id) {
    return static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(session, id));
  }

  static int begin_headers(nghttp2_session* session, const nghttp2_frame* frame, void* self) {
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    const auto stream = std::make_shared<Http2Stream>(owner(self), frame->hd.stream_id);
    owner(self).streams_[stream.get()] = stream;
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, stream.get());
  }

  static int header(nghttp2_session* session, const nghttp2_frame* frame, const std::uint8_t* name, size_t name_size,
                    const std::uint8_t* value, size_t value_size, std::uint8_t /*flags*/, void* /*self*/) {
    Http2Stream* stream = find(session, frame->hd.stream_id);
    if (stream != nullptr) stream->on_field(text_of(name, name_size), text_of(value, value_size));
    return 0;
  }

  // Each stream's own window bounds what it holds, so one that is not read holds up no other.
  static int data(nghttp2_session* session, std::uint8_t /*flags*/, std::int32_t id, const std::uint8_t* bytes,
                  size_t size, void* /*self*/) {
    Http2Stream* stream = find(session, id);
    if (stream == nullptr || stream->is_detached_) return nghttp2_session_consume(session, id, size);
    stream->on_data(text_of(bytes, size));
    return nghttp2_session_consume_connection(session, size);
  }

  static int frame_received(nghttp2_session* session, const nghttp2_frame* frame, void* self) {
    Http2Stream* stream = find(session, frame->hd.stream_id);
    if (stream == nullptr) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS) {
      stream->on_head(ends_stream(*frame));
      if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) owner(self).arrived_.push_back(owner(self).streams_.at(stream));
    }
    if (ends_stream(*frame)) stream->on_end();
    return 0;
  }

  // Once a response is whole, the rest of its request is not wanted.
  static int frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void* self) {
    const std::int32_t id = frame->hd.stream_id;
    const bool is_early =
        owner(self).on_stream_ && ends_stream(*frame) && nghttp2_session_get_stream_remote_close(session, id) == 0;
    return is_early ? nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR) : 0;
  }

  static int frame_not_sent(nghttp2_session* session, const nghttp2_frame* frame, int /*error*/, void* self) {
    if (!owner(self).on_stream_ || frame->hd.type != NGHTTP2_HEADERS) return 0;
    return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
  }

  static int stream_closed(nghttp2_session* session, std::int32_t id, std::uint32_t /*error*/, void* self) {
    if (Http2Stream* stream = find(session, id)) owner(self).close_stream(*stream);
    return 0;
  }

  static ssize_t read_body(nghttp2_session* /*session*/, std::int32_t /*id*/, std::uint8_t* room, size_t size,
                           std::uint32_t* flags, nghttp2_data_source* source, void* /*self*/) {
    auto& stream = *static_cast<Http2Stream*>(source->ptr);
    const size_t count = stream.take_output({reinterpret_cast<char*>(room), size});
    if (stream.has_sent_all()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return count > 0 || stream.has_sent_all() ? static_cast<ssize_t>(count) : ssize_t{NGHTTP2_ERR_DEFERRED};
  }

  static const nghttp2_session_callbacks* all() {
    static const nghttp2_session_callbacks* const callbacks = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc();
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, begin_headers);
      nghttp2_session_callbacks_set_on_header_callback(made, header);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, data);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, frame_received);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, frame_sent);
      nghttp2_session_callbacks_set_on_frame_not_send_callback(made, frame_not_sent);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, stream_closed);
      return made;
    }();
    return callbacks;
  }

  static const nghttp2_option* options() {
    static const nghttp2_option* const options = [] {
      nghttp2_option* made = nullptr;
      if (nghttp2_option_new(&made) != 0) throw std::bad_alloc();
      nghttp2_option_set_no_auto_window_update(made, 1);
      nghttp2_option_set_no_closed_streams(made, 1);
      nghttp2_option_set_stream_reset_rate_limit(made, resets_at_once, resets_per_second);
      return made;
    }();
    return options;
  }
};

Http2Session::Http2Session(Channel& channel, Limits limits, OnStream on_stream)
    : channel_(channel), limits_(limits), on_stream_(std::move(on_stream)), session_(nullptr, nghttp2_session_del) {
  nghttp2_session* made = nullptr;
  const auto make = on_stream_ ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
  if (make(&made, Callbacks::all(), this, Callbacks::options()) != 0) throw std::bad_alloc();
  session_.reset(made);
  const std::array<nghttp2_settings_entry, 3> settings{{{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
                                                        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams},
                                                        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, stream_window}}};
  const auto own = std::span(settings).subspan(on_stream_ ? 1 : 0);
  nghttp2_submit_settings(made, NGHTTP2_FLAG_NONE, own.data(), own.size());
  nghttp2_session_set_local_window_size(made, NGHTTP2_FLAG_NONE, 0, max_streams * stream_window);
}

Http2Session::~Http2Session() { close_all_streams(); }

Task<> Http2Session::run(Buffer& input) {
  for (Io io = Io::ok; io != Io::closed && take_input(input);) {
    const Duration left = is_idle() ? used_at_ + limits_.idle_timeout - Clock::now() : limits_.idle_timeout;
    if (left <= 0s) nghttp2_session_terminate_session(session_.get(), NGHTTP2_NO_ERROR);
    flush();
    if (left <= 0s) break;
    io = co_await channel_.read(input, left);
  }
  close_all_streams();
}

bool Http2Session::take_input(Buffer& input) {
  if (nghttp2_session_get_outbound_queue_size(session_.get()) > max_unsent_frames) return false;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(input.view().data());
  const bool is_sound = input.empty() || nghttp2_session_mem_recv(session_.get(), bytes, input.size()) >= 0;
  input.clear();
  for (std::shared_ptr<Http2Stream>& stream : std::exchange(arrived_, {})) {
    if (is_sound && !stream->is_closed()) on_stream_(std::move(stream));
  }
  return is_sound;
}

bool Http2Session::is_idle() const {
  return std::ranges::none_of(streams_, [](const auto& entry) { return entry.first->on_change_ != nullptr; });
}

std::shared_ptr<Http2Stream> Http2Session::open_stream() {
  const std::uint32_t allowed =
      nghttp2_session_get_remote_settings(session_.get(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  if (has_ended_ || nghttp2_session_check_request_allowed(session_.get()) == 0 ||
      streams_.size() >= std::min(allowed, max_streams)) {
    return nullptr;
  }
  const auto stream = std::make_shared<Http2Stream>(*this, 0);
  return streams_[stream.get()] = stream;
}

void Http2Session::announce_shutdown() {
  nghttp2_submit_shutdown_notice(session_.get());
  flush();
}

void Http2Session::shut_down() {
  const std::int32_t last = nghttp2_session_get_last_proc_stream_id(session_.get());
  nghttp2_submit_goaway(session_.get(), NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, nullptr, 0);
  flush();
}

std::string_view Http2Session::scheme() const { return channel_.is_tls() ? "https" : "http"; }

Result<std::int32_t> Http2Session::submit_head(Http2Stream& stream, std::span<const Field> fields, bool has_body) {
  const std::vector<nghttp2_nv> pairs = to_pairs(fields);
  const nghttp2_data_provider provider{.source = {.ptr = &stream}, .read_callback = Callbacks::read_body};
  const nghttp2_data_provider* body = has_body ? &provider : nullptr;
  const std::int32_t outcome =
      on_stream_ ? nghttp2_submit_response(session_.get(), stream.id_, pairs.data(), pairs.size(), body)
                 : nghttp2_submit_request(session_.get(), nullptr, pairs.data(), pairs.size(), body, &stream);
  if (outcome < 0) return fail(Code::unavailable, "{}", nghttp2_strerror(outcome));
  return on_stream_ ? stream.id_ : outcome;
}

Result<> Http2Session::submit_interim_head(std::int32_t id, std::span<const Field> fields) {
  const std::vector<nghttp2_nv> pairs = to_pairs(fields);
  const std::int32_t outcome =
      nghttp2_submit_headers(session_.get(), NGHTTP2_FLAG_NONE, id, nullptr, pairs.data(), pairs.size(), nullptr);
  if (outcome < 0) return fail(Code::unavailable, "{}", nghttp2_strerror(outcome));
  return {};
}

void Http2Session::resume(std::int32_t id) {
  nghttp2_session_resume_data(session_.get(), id);
  flush();
}

void Http2Session::consume(std::int32_t id, size_t count) {
  nghttp2_session_consume_stream(session_.get(), id, count);
  flush();
}

void Http2Session::reset(Http2Stream& stream) {
  if (stream.id_ == 0) return close_stream(stream);
  nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, stream.id_,
                            on_stream_ ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
  flush();
}

// A write that is in progress goes on until nghttp2 has no more.
void Http2Session::flush() {
  if (!has_ended_ && (!writing_ || writing_->is_done())) writing_.emplace(write_all());
}

Task<> Http2Session::write_all() {
  for (Buffer output; !has_ended_; output.clear()) {
    ssize_t count = 1;
    for (const std::uint8_t* bytes = nullptr; count > 0 && output.size() < max_write_bytes;) {
      count = nghttp2_session_mem_send(session_.get(), &bytes);
      if (count > 0) output.append(text_of(bytes, count));
    }
    if (count == 0 && output.empty()) break;
    std::array pieces{output.view()};
    const Io written = co_await channel_.write(pieces, limits_.write_timeout);
    if (written != Io::ok || count < 0) co_return channel_.close();
  }
  if (nghttp2_session_want_read(session_.get()) != 0 || nghttp2_session_want_write(session_.get()) != 0) co_return;
  channel_.finish_writing();
  channel_.expire_at(std::min(channel_.expiry(), Clock::now() + closing_time));
}

void Http2Session::close_stream(Http2Stream& stream) {
  if (stream.on_change_) note_detached();
  stream.on_close();
  streams_.erase(&stream);
}

// nghttp2 still points to the streams, so it is not run again.
void Http2Session::close_all_streams() {
  has_ended_ = true;
  for (const auto& [address, stream] : std::exchange(streams_, {})) stream->on_close();
}

}  // namespace davit::http
