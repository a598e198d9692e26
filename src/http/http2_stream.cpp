#include "http/http2_stream.hpp"

#include "base/text.hpp"
#include "http/http2_session.hpp"
#include "http/message.hpp"

namespace davit::http {
namespace {

constexpr size_t max_unsent_bytes = size_t{64} << 10;
// A head that is written here has passed its own limit already.
constexpr size_t max_own_head_bytes = size_t{16} << 20;

bool is_left_out_of_http2(std::string_view name) {
  return std::ranges::any_of(std::array{"connection", "host", "keep-alive", "transfer-encoding", "upgrade"},
                             [&](std::string_view other) { return equal_ignoring_case(name, other); });
}

}  // namespace

Http2Stream::Http2Stream(Http2Session& session, std::int32_t id)
    : session_(&session),
      id_(id),
      is_server_(id != 0),
      parser_(is_server_ ? Parser::Kind::response : Parser::Kind::request, max_own_head_bytes) {}

void Http2Stream::attach(std::function<void()> on_change) { on_change_ = std::move(on_change); }

bool Http2Stream::has_input() const { return !head_.empty() || !incoming_.empty() || owes_last_chunk_; }

bool Http2Stream::has_room() const { return outgoing_.size() < max_unsent_bytes; }

bool Http2Stream::receive(Buffer& into) {
  if (!has_input()) return false;
  into.append(std::exchange(head_, {}));
  const size_t count = incoming_.size();
  if (count > 0) into.append(is_chunked_ ? format_chunk(incoming_.view()) : incoming_.view());
  incoming_.clear();
  if (std::exchange(owes_last_chunk_, false)) into.append(last_chunk);
  if (count > 0 && !is_closed()) session_->consume(id_, count);
  return true;
}

size_t Http2Stream::send(std::span<const std::string_view> pieces) {
  if (is_closed() || !has_room()) return 0;
  size_t taken = 0;
  for (const std::string_view piece : pieces) {
    const std::string_view part = piece.substr(0, max_unsent_bytes - taken);
    unparsed_.append(part);
    taken += part.size();
  }
  if (translate_output()) {
    session_->resume(id_);
  } else {
    session_->reset(*this);
  }
  return taken;
}

Result<> Http2Stream::translate_output() {
  while (!has_sent_head_) {
    const size_t used = TRY(parser_.parse_head(unparsed_.view(), is_server_ && is_for_head_method_));
    if (used == 0) return {};
    TRY(submit_head(parser_.head()));
    unparsed_.drop_front(used);
  }
  for (Parser::Piece piece; (piece = TRY(parser_.parse_body(unparsed_.view()))).used > 0;) {
    outgoing_.append(piece.data);
    unparsed_.drop_front(piece.used);
  }
  unparsed_.free_if_empty();
  return {};
}

Result<> Http2Stream::submit_head(const Head& head) {
  const std::string status = std::to_string(head.status);
  std::vector<Field> fields{{":status", status}};
  if (!is_server_) {
    is_for_head_method_ = head.method == "HEAD";
    fields = {{":method", head.method},
              {":scheme", session_->scheme()},
              {":authority", head.value("host")},
              {":path", head.target}};
  }
  std::ranges::copy_if(head.fields, std::back_inserter(fields),
                       [](const Field& field) { return !is_left_out_of_http2(field.name); });
  if (is_server_ && head.status < 200) return session_->submit_interim_head(id_, fields);
  has_sent_head_ = true;
  id_ = TRY(session_->submit_head(*this, fields, !parser_.done()));
  return {};
}

size_t Http2Stream::take_output(std::span<char> room) {
  const bool had_room = has_room();
  const size_t count = outgoing_.view().copy(room.data(), room.size());
  outgoing_.drop_front(count);
  outgoing_.free_if_empty();
  if (!had_room && has_room()) notify();
  return count;
}

void Http2Stream::detach() {
  on_change_ = nullptr;
  is_detached_ = true;
  if (is_closed()) return;
  session_->note_detached();
  const bool may_finish = has_sent_head_ && parser_.done() && (is_server_ || lets_peer_finish_);
  if (!may_finish) return session_->reset(*this);
  Buffer unwanted;
  receive(unwanted);
}

// A head that is over the limit stays just over it, for its reader to refuse.
void Http2Stream::on_field(std::string_view name, std::string_view value) {
  if (has_head_) return;
  if (name == ":method") {
    method_ = value;
  } else if (name == ":path") {
    target_ = value;
  } else if (name == ":status") {
    status_ = value;
  } else if (name == ":authority" || (is_server_ && name == "host")) {
    if (authority_.empty()) authority_ = value;
  } else if (name.starts_with(':') || fields_.size() + cookies_.size() > session_->max_head_bytes()) {
    return;
  } else if (name == "cookie") {
    append(cookies_, {cookies_.empty() ? "" : "; ", value});
  } else {
    has_length_ = has_length_ || name == "content-length";
    append(fields_, {name, ": ", value, "\r\n"});
  }
}

void Http2Stream::on_head(bool ends_stream) {
  if (has_head_) return;
  const std::string fields = std::exchange(fields_, {});
  if (status_.starts_with('1')) return;
  has_head_ = true;
  const bool has_no_body = !is_server_ && (is_for_head_method_ || status_ == "204" || status_ == "304");
  if (is_server_) {
    is_for_head_method_ = method_ == "HEAD";
    append(head_, {method_, " ", target_, " HTTP/1.1\r\nHost: ", authority_, "\r\n"});
  } else {
    append(head_, {"HTTP/1.1 ", status_, " \r\n"});
  }
  if (!cookies_.empty()) append(head_, {"Cookie: ", cookies_, "\r\n"});
  is_chunked_ = !has_length_ && !has_no_body && (!ends_stream || !is_server_);
  append(head_, {fields, is_chunked_ ? "Transfer-Encoding: chunked\r\n" : "", "Connection: close\r\n\r\n"});
  notify();
}

void Http2Stream::on_data(std::string_view bytes) {
  incoming_.append(bytes);
  notify();
}

void Http2Stream::on_end() {
  owes_last_chunk_ = is_chunked_;
  notify();
}

void Http2Stream::on_close() {
  session_ = nullptr;
  notify();
}

void Http2Stream::notify() const {
  if (on_change_) on_change_();
}

}  // namespace davit::http
