#include "gateway/relay.hpp"

#include <charconv>

#include "gateway/headers.hpp"
#include "gateway/sagemaker/wire.hpp"
#include "http/message.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;
using routing::Symptom;

// How often a request that has had no answer asks whether its replica has stalled.
constexpr Duration stall_poll = 500ms;
// The opening events of Responses repeat the request's instructions and tools.
constexpr size_t max_opening_bytes = size_t{256} << 10;

class Digits {
 public:
  explicit Digits(std::uint64_t number, int base = 10)
      : end_(std::to_chars(text_.begin(), text_.end(), number, base).ptr) {}
  Digits(const Digits&) = delete;

  [[nodiscard]] std::string_view view() const { return {text_.begin(), end_}; }

 private:
  std::array<char, 20> text_{};
  const char* end_;
};

}  // namespace

Relay::Relay(const Call& call, Slot& slot, bool may_decline)
    : call_(call), settings_(call.worker.shared.settings), slot_(slot), may_decline_(may_decline) {}

Relay::~Relay() { call_.client.take_down_with_it(nullptr); }

Task<Outcome> Relay::run() {
  // A retry is not risked on a connection that the engine may be closing.
  if (call_.record.attempts == 1) {
    upstream_ =
        call_.worker.upstreams.take(slot_.replica(), call_.request.began + call_.record.reading + call_.record.queued);
  }
  reused_ = upstream_ != nullptr;
  if (!reused_) upstream_ = call_.worker.upstreams.make();
  call_.client.take_down_with_it(&upstream_->connection);
  if (!call_.client.is_open()) co_return fail_attempt(Io::closed);
  if (!reused_) {
    const Io connected =
        co_await upstream_->connect(*slot_.replica(), slot_.replica()->socket, settings_.connect_timeout);
    if (connected != Io::ok) {
      const Outcome outcome = fail_attempt(connected == Io::timed_out ? Io::closed : connected);
      co_return outcome == Outcome::crashed ? Outcome::unreachable : outcome;
    }
  }
  // An engine may answer and close without reading the whole request, so a failed write is not yet a crash.
  const Io sent = co_await send_request();
  if (sent == Io::timed_out) co_return fail_attempt(sent);
  co_return co_await pass_answer();
}

Task<Io> Relay::send_request() {
  const Request& request = call_.request;
  Edits edits = plan_edits(call_, slot_);
  edits_ = std::move(edits.answer);
  const Digits length(edits.body.size());
  head_.reserve(request.fields.size() + 256);
  append(head_,
         {request.method, " ", call_.path, request.query(), " HTTP/1.1\r\n", slot_.replica()->fields, request.fields,
          edits.fields, "X-Request-Id: ", request.id, "\r\nContent-Length: ", length.view(), "\r\n\r\n"});
  std::array pieces = edits.body.after(head_);
  co_return co_await upstream_->connection.write(pieces, settings_.silence_timeout);
}

Task<Outcome> Relay::pass_answer() {
  const http::Parser& parser = upstream_->parser;
  last_piece_ = Clock::now();
  for (Duration silence{}; status_ == 0 || !parser.done();) {
    if (time_to_beat() <= 0s) co_await call_.heartbeat.beat();
    const bool may_move = may_decline_ && !began_;
    const Duration wait = std::min({patience() - silence, may_move ? stall_poll : Duration::max(), time_to_beat()});
    Io outcome = co_await upstream_->connection.read(input_, wait);
    silence = outcome == Io::timed_out ? silence + wait : 0s;
    if (outcome == Io::timed_out && may_move && slot_.should_move()) co_return Outcome::stalled;
    if (outcome == Io::timed_out && silence < patience()) continue;
    if (outcome == Io::ok && status_ == 0 && !take_head()) outcome = Io::closed;
    if (outcome == Io::ok && status_ == 0) continue;
    const bool ended = outcome == Io::closed && is_whole_at_close();
    Result<std::string_view> bytes = outcome == Io::ok ? take_body() : output_.view();
    if (is_declined()) {
      slot_.note(Symptom::server_error);
      co_return Outcome::declined;
    }
    if (!bytes) outcome = Io::closed;
    if (outcome != Io::ok && !ended) co_return co_await end_early(outcome);
    const bool last = ended || parser.done();
    if (last && editor_) {
      add_output(editor_->finish());
      bytes = output_.view();
    }
    if (!last && (is_quoted_ ? head_.empty() : bytes->empty() || holds_opening())) continue;
    if (!began_) begin_answer(Clock::now());
    if (is_quoted_) co_return Outcome::rejected;
    note_output();

    std::array pieces{std::string_view(head_), *bytes, last && chunked_ ? http::last_chunk : std::string_view()};
    for (const std::string_view piece : pieces) call_.record.sent_bytes += piece.size();
    outcome = co_await call_.client.write(pieces, settings_.client_timeout);
    if (outcome != Io::ok) {
      call_.request.keep_alive = false;
      finish(outcome == Io::closed ? "caller_left" : "caller_too_slow");
      co_return Outcome::finished;
    }
    if (ended) break;
    if (!last) std::string().swap(head_);
    call_.heartbeat.note_sent(last_piece_);
    output_.clear();
  }
  finish({});
  call_.client.take_down_with_it(nullptr);
  if (parser.done() && parser.head().keep_alive && input_.empty()) {
    call_.worker.upstreams.keep(slot_.replica(), std::move(upstream_), last_piece_);
  }
  co_return Outcome::finished;
}

// Once the engine has answered, only the gaps between a stream's events can take a heartbeat.
Duration Relay::time_to_beat() const {
  const bool has_gaps = is_event_stream_ && call_.body.streamed && status_ / 100 == 2 && !keeps_length_;
  const bool may_beat = status_ == 0 || (has_gaps && (!began_ || tokens_.events().is_at_boundary()));
  return may_beat ? call_.heartbeat.time_left() : Duration::max();
}

// One of the two connections has ended, or the engine's has gone silent, short of the body's end.
Task<Outcome> Relay::end_early(Io cause) {
  if (!began_) co_return fail_attempt(cause);
  call_.request.keep_alive = false;
  const EventStream& events = tokens_.events();
  if (!events.is_closed() && !events.error()) {
    co_await report_break(cause);
    co_return Outcome::finished;
  }
  // The caller has had the stream's last word. OpenAI's clients hang up on it, without waiting for the body to end.
  finish({});
  std::array pieces{http::last_chunk};
  if (chunked_ && call_.client.is_open()) co_await call_.client.write(pieces, settings_.client_timeout);
  co_return Outcome::finished;
}

// A failure in place of a stream's first token is never passed on as a success, even with no other replica to try.
bool Relay::is_declined() const {
  if (began_) return false;
  const EventStream& events = tokens_.events();
  if (status_ / 100 == 2) return events.error() && !events.error()->is_refusal && !events.has_output();
  return status_ == 401 || (may_decline_ && (status_ == 500 || status_ == 502 || status_ == 503));
}

bool Relay::holds_opening() const {
  return !began_ && is_event_stream_ && !keeps_length_ && tokens_.events().is_opening() &&
         output_.size() < max_opening_bytes;
}

Result<> Relay::take_head() {
  http::Parser& parser = upstream_->parser;
  do {
    const size_t used = TRY(parser.parse_head(input_.view()));
    if (used == 0) return {};
    input_.drop_front(used);
  } while (parser.head().status / 100 == 1);

  const http::Head& head = parser.head();
  const Request& request = call_.request;
  const std::string_view type = head.value("content-type");
  status_ = head.status;
  is_event_stream_ = type.starts_with(http::event_stream_type);
  const bool follows_heartbeat = call_.heartbeat.has_sent_head();
  is_quoted_ = (request.dialect != Dialect::plain || follows_heartbeat) && status_ / 100 != 2;
  is_framed_ = request.dialect == Dialect::stream && !is_quoted_;
  if (status_ / 100 == 2 && edits_.apply_to(is_event_stream_)) {
    editor_ = std::make_unique<AnswerEditor>(std::move(edits_), is_event_stream_);
  }
  keeps_length_ = !follows_heartbeat && (parser.done() || (head.content_length && !is_framed_ && !editor_));
  chunked_ = !keeps_length_ && request.is_http_1_1;
  if (slot_.endpoint()->capture) {
    tape_ = capture::Tape::begin(*call_.worker.shared.recorder, slot_.endpoint(), request, call_.reader.body(), type);
  }
  head_.clear();
  if (!is_quoted_) write_head(head);
  return {};
}

void Relay::write_head(const http::Head& head) {
  Request& request = call_.request;
  request.keep_alive = request.keep_alive && !call_.worker.shared.draining;
  append(head_, {"HTTP/1.1 ", Digits(status_).view(), " ", http::reason_phrase(status_),
                 "\r\nX-Request-Id: ", request.id, "\r\n"});
  for (const auto& [name, value] : request.answer_headers) append(head_, {name, ": ", value, "\r\n"});
  // Without it, nginx would pass a stream on only when its buffer is full.
  if (is_event_stream_ || is_framed_) head_ += "X-Accel-Buffering: no\r\n";
  if (call_.caller != nullptr && call_.caller->is_administrator) {
    append(head_, {"X-Davit-Replica: ", slot_.replica()->name, "\r\nX-Davit-Reason: ", slot_.reason(), "\r\n"});
  }
  if (!is_framed_) copy_response_fields(head, head_);
  if (request.dialect != Dialect::plain) sagemaker::append_answer_fields(request, head, head_);
  if (head.content_length && keeps_length_) {
    append(head_, {"Content-Length: ", Digits(*head.content_length).view(), "\r\n"});
  }
  append(head_,
         {chunked_ ? "Transfer-Encoding: chunked\r\n" : "", request.keep_alive ? "\r\n" : "Connection: close\r\n\r\n"});
}

// The bytes for the caller. Chunks are framed anew, so that an error event can follow wherever the engine stops.
Result<std::string_view> Relay::take_body() {
  std::string_view bytes;
  while (true) {
    const http::Parser::Piece piece = TRY(upstream_->parser.parse_body(input_.view()));
    if (piece.used == 0) return keeps_length_ ? bytes : output_.view();
    input_.drop_front(piece.used);
    if (piece.data.empty()) continue;
    const TimePoint now = Clock::now();
    if (series_) series_->between_tokens.observe(now - last_piece_);
    last_piece_ = now;
    tokens_.observe(piece.data, is_event_stream_);
    if (is_quoted_) head_ += piece.data.substr(0, 2 * sagemaker::max_message_bytes - head_.size());
    bytes = editor_ ? editor_->add(piece.data) : piece.data;
    add_output(bytes);
  }
}

void Relay::add_output(std::string_view bytes) {
  if (tape_) tape_->add_output(bytes);
  if (bytes.empty() || is_quoted_ || keeps_length_) return;
  is_framed_ ? frame(sagemaker::payload_frame(bytes)) : frame(bytes);
}

void Relay::frame(std::string_view bytes) {
  if (!chunked_) return output_.append(bytes);
  const Digits size(bytes.size(), 16);
  for (const std::string_view part : {size.view(), {"\r\n"}, bytes, {"\r\n"}}) output_.append(part);
}

// A stream without a length looks the same whether it ended or its engine died, but for its closing event.
bool Relay::is_whole_at_close() const {
  if (status_ == 0 || !upstream_->parser.ends_at_close() || !call_.client.is_open()) return false;
  if (!is_event_stream_) return true;
  const EventStream& events = tokens_.events();
  return began_ && events.is_at_boundary() && (events.is_closed() || !generates_text(call_.path));
}

void Relay::begin_answer(TimePoint now) {
  began_ = true;
  last_piece_ = now;
  call_.record.status = call_.record.sent_status = status_;
  if (call_.heartbeat.has_sent_head() && !is_quoted_) head_.clear();
  if (tape_) tape_->keep();
  call_.record.first_byte = now - call_.request.began;
  call_.reader.release_body();
  if (is_event_stream_ && status_ / 100 == 2) {
    series_ = call_.worker.shared.meters.series_for(call_.record);
  } else {
    slot_.note_first_byte(symptom_of(status_));
  }
}

// Comments that keep a stream alive come from the engine's server, and show nothing of its model.
void Relay::note_output() {
  const EventStream& events = tokens_.events();
  if (status_ / 100 != 2 || !needs_model(call_.path) || (is_event_stream_ && !events.has_output())) return;
  const bool is_news = std::exchange(noted_events_, events.output_events()) != events.output_events();
  if (is_news || !call_.record.first_token) slot_.note_output();
  if (!is_event_stream_ || call_.record.first_token) return;
  call_.record.first_token = last_piece_ - call_.request.began;
  slot_.note_first_byte(Symptom::none);
}

Outcome Relay::fail_attempt(Io cause) {
  if (!call_.client.is_open()) {
    call_.record.status = caller_left_status;
    finish("caller_left");
    return Outcome::finished;
  }
  // An engine is within its rights to close a connection that was idle.
  const bool was_stale = reused_ && cause == Io::closed && status_ == 0;
  if (!was_stale && cause != Io::exhausted) slot_.note(Symptom::dead);
  if (cause == Io::exhausted) return Outcome::out_of_sockets;
  return cause == Io::timed_out ? Outcome::timed_out : Outcome::crashed;
}

// Where no event can be added, closing the connection short of the body's end is what tells the caller.
Task<Io> Relay::report_break(Io cause) {
  if (!call_.client.is_open()) {
    finish("caller_left");
    co_return Io::closed;
  }
  slot_.note(Symptom::dead);
  const Refusal refusal = explain(cause == Io::timed_out ? Outcome::timed_out : Outcome::crashed);
  finish(refusal.code);
  const bool takes_event = is_event_stream_ && tokens_.events().is_at_boundary() && !keeps_length_;
  if (!takes_event && !is_framed_) {
    if (!chunked_ && !keeps_length_) call_.client.abort();
    co_return Io::closed;
  }
  std::string event = is_framed_ ? sagemaker::error_frame(refusal)
                                 : fmt::format("event: error\ndata: {}\n\n", format_error(refusal, call_.request.id));
  if (chunked_) event = http::format_chunk(event).append(http::last_chunk);
  std::array pieces{std::string_view(event)};
  co_return co_await call_.client.write(pieces, settings_.client_timeout);
}

void Relay::finish(std::string_view cut_short_by) {
  Record& record = call_.record;
  record.error = cut_short_by;
  if (const std::optional<StreamError>& error = tokens_.events().error(); error && record.status / 100 == 2) {
    record.error = error->code();
    slot_.note(symptom_of(*error));
  }
  const bool was_taken = record.status / 100 == 2 || record.status == caller_left_status;
  if (was_taken && needs_model(call_.path)) record.tokens = count_tokens();
}

// A prompt costs its tokens once an engine has taken it, even if the caller then leaves.
Tokens Relay::count_tokens() {
  const Record& record = call_.record;
  auto [tokens, usage] = tokens_.total(call_.body);
  if (call_.body.is_background && tokens.is_estimated && editor_) {
    call_.unfinished_response = editor_->response_id();
  } else if (record.error.empty() && record.status / 100 == 2) {
    slot_.note(usage);
  }
  // An answer that is not streamed shows nothing of the work done, so the replica's pace must tell.
  const bool has_left_unseen =
      record.status == caller_left_status && !call_.body.streamed && generates_text(call_.path);
  if (has_left_unseen && !tokens.output) {
    const std::uint64_t limit = call_.body.max_output_tokens;
    tokens.output = std::min(slot_.estimate_output(), limit > 0 ? limit : UINT64_MAX);
  }
  return tokens;
}

Duration Relay::patience() const {
  if (began_) return slot_.endpoint()->idle_timeout.value_or(settings_.silence_timeout);
  return slot_.endpoint()->idle_timeout.value_or(call_.body.streamed ? settings_.first_byte_timeout
                                                                     : settings_.answer_timeout);
}

Refusal Relay::explain(Outcome outcome) const {
  const std::string& replica = slot_.replica()->name;
  if (outcome == Outcome::rejected) return {status_, sagemaker::model_error_code, head_};
  if (outcome == Outcome::timed_out) {
    std::string_view setting = call_.body.streamed ? "--first-byte-timeout" : "--answer-timeout";
    if (began_) setting = "--silence-timeout";
    if (slot_.endpoint()->idle_timeout) setting = "loadBalancer.idleTimeoutSeconds";
    return {504, "engine_timeout",
            fmt::format("the replica {} sent nothing for {} ({})", replica, format_duration(patience()), setting)};
  }
  if (outcome == Outcome::out_of_sockets) return out_of_descriptors();
  if (const std::string_view why = upstream_->connection.handshake_error(); !why.empty()) {
    return {502, "engine_unreachable", fmt::format("cannot connect to the replica {} over TLS: {}", replica, why)};
  }
  if (outcome == Outcome::declined && status_ == 401) {
    return {502, "engine_unauthorized",
            fmt::format("the replica {} wants a key that the gateway does not have; give it with {}", replica,
                        slot_.endpoint()->key.name.empty() ? "--backend-key-file" : api::engine_key_annotation)};
  }
  if (outcome == Outcome::unreachable) {
    return {502, "engine_unreachable",
            fmt::format("cannot connect to the replica {}; check that its engine is running", replica)};
  }
  if (outcome == Outcome::stalled) {
    return {503, "engine_stalled", fmt::format("the replica {} has requests and shows no progress", replica), 1};
  }
  if (outcome == Outcome::declined && status_ == 503) {
    return {503, "engine_unavailable", fmt::format("the replica {} is not taking requests", replica), 1};
  }
  if (outcome == Outcome::declined) {
    const std::optional<StreamError>& error = tokens_.events().error();
    const std::string cause = error ? error->message : fmt::format("it answered {}", status_);
    return {502, "engine_failed", fmt::format("the replica {} failed: {}", replica, cause)};
  }
  return {502, "engine_failed", fmt::format("the replica {} broke off its answer; see its log", replica)};
}

}  // namespace davit::gateway
