#include "gateway/dispatch/relay.hpp"

#include "engines/adapters.hpp"
#include "gateway/dispatch/picker_call.hpp"

namespace davit::gateway {
namespace {

using http::Io;
using http::Task;
using routing::HealthSignal;
using Framing = ResponseWriter::Framing;

// The opening events of Responses repeat the request's instructions and tools.
constexpr size_t max_opening_bytes = size_t{256} << 10;
constexpr size_t max_quoted_bytes = 4080;

}  // namespace

Relay::Relay(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream, Slot& slot,
             bool has_fallback)
    : dispatch_(dispatch),
      context_(context),
      downstream_(downstream),
      slot_(slot),
      has_fallback_(has_fallback),
      // A retry is not risked on a connection that the engine may be closing.
      upstream_(dispatch.connections, slot.replica(),
                context.record.attempts == 1 ? UpstreamCall::Connection::pooled : UpstreamCall::Connection::fresh,
                context.request.began + context.record.reading + context.record.queued +
                    context.record.split.prefill_time.value_or(0s)),
      response_(context, slot, dispatch.telemetry.metrics),
      writer_(context.request) {
  downstream_.client.close_together_with(&upstream_.channel());
  context.start_attempt(downstream.client);
  if (context.picker != nullptr) context.picker->forget_response();
}

Relay::~Relay() { downstream_.client.close_together_with(nullptr); }

Task<AttemptResult> Relay::run() {
  if (!downstream_.client.is_open() || is_abandoned_) co_return fail_attempt(Io::closed);
  if (!upstream_.is_reused()) {
    const Io connected = co_await upstream_.connect(dispatch_.settings.connect_timeout);
    if (connected != Io::ok) {
      const AttemptResult result = fail_attempt(connected == Io::timed_out ? Io::closed : connected);
      co_return result == AttemptResult::crashed ? AttemptResult::unreachable : result;
    }
  }
  // An engine may answer and close without reading the whole request, so a failed write is not yet a crash.
  const Io sent = co_await send_request();
  if (sent == Io::timed_out) co_return fail_attempt(sent);
  co_return co_await relay_response();
}

void Relay::abandon() {
  if (state_ == State::delivering) return;
  is_abandoned_ = true;
  upstream_.channel().close();
}

Task<Io> Relay::send_request() {
  Edits edits = plan_edits(context_, slot_);
  edits_ = std::move(edits.response);
  co_await downstream_.loop.after_other_events();
  has_sent_ = upstream_.channel().is_open();
  co_return co_await upstream_.send(edits.request, dispatch_.settings.silence_timeout);
}

// This loop runs for each token, so it reads and writes without a coroutine of its own for either.
Task<AttemptResult> Relay::relay_response() {
  Progress progress = Progress::incomplete;
  for (Duration silence{}; progress != Progress::complete;) {
    if (time_to_heartbeat() <= 0s) co_await downstream_.heartbeat.beat();
    const bool may_move = has_fallback_ && state_ != State::delivering;
    const Duration limit = silence_limit().timeout;
    const Duration wait = std::min({limit - silence, may_move ? stall_poll : Duration::max(), time_to_heartbeat()});
    const Io read = co_await upstream_.receive(wait);
    silence = read == Io::timed_out ? silence + wait : 0s;
    if (read == Io::timed_out && may_move && slot_.should_move()) co_return AttemptResult::stalled;
    if (read == Io::timed_out && silence < limit) continue;

    progress = take_input(read);
    if (has_lost_adapter_) co_return AttemptResult::lost_adapter;
    if (progress == Progress::incomplete) continue;
    if (progress == Progress::broken) co_return co_await end_early(read == Io::ok ? Io::closed : read);
    if (progress == Progress::server_error) {
      slot_.note(HealthSignal::server_error);
      co_return AttemptResult::server_error;
    }

    if (state_ == State::holding && context_.picker != nullptr) {
      co_await context_.picker->report(*slot_.replica(), response_.status(), writer_.head());
    }
    if (state_ != State::delivering) commit();
    response_.on_delivery();
    if (state_ == State::quoting) co_return AttemptResult::quoted_error;
    std::array pieces = writer_.pending(progress == Progress::complete);
    for (const std::string_view piece : pieces) context_.record.sent_bytes += piece.size();
    co_await downstream_.loop.after_other_events();
    const Io written = co_await downstream_.client.write(pieces, dispatch_.settings.client_timeout);
    if (written != Io::ok) {
      context_.request.keep_alive = false;
      co_return finish(written == Io::closed ? "caller_left" : "caller_too_slow");
    }
    writer_.clear();
    downstream_.heartbeat.note_sent(response_.last_piece_at());
  }
  downstream_.client.close_together_with(nullptr);
  upstream_.release(response_.last_piece_at());
  co_return finish({});
}

Relay::Progress Relay::take_input(Io read) {
  bool is_sound = read == Io::ok;
  if (is_sound && state_ == State::awaiting_head) is_sound = take_head().has_value();
  if (state_ == State::awaiting_head) return is_sound ? Progress::incomplete : Progress::broken;
  if (is_sound) is_sound = take_body().has_value();
  if (is_server_error()) return Progress::server_error;

  const bool is_complete = is_sound ? upstream_.is_complete() : read == Io::closed && is_whole_at_close();
  if (is_complete && editor_) add_output(editor_->finish());
  if (is_complete) return Progress::complete;
  if (!is_sound) return Progress::broken;
  return is_deliverable() ? Progress::deliverable : Progress::incomplete;
}

Result<> Relay::take_head() {
  if (!TRY(upstream_.parse_head())) return {};
  const http::Head& head = upstream_.head();
  Request& request = context_.request;
  const std::string_view type = head.value("content-type");
  response_.on_head(head.status, type);
  if (slot_.endpoint()->capture) {
    capture_ =
        capture::CaptureBuffer::begin(*dispatch_.telemetry.recorder, slot_.endpoint(), request, context_.body, type);
  }
  const bool follows_heartbeat = downstream_.heartbeat.has_sent_head();
  if (!response_.is_success() && (follows_heartbeat || !writer_.protocol().passes_errors())) {
    state_ = State::quoting;
    return {};
  }

  state_ = State::holding;
  if (response_.is_success() && edits_.apply_to(response_.is_event_stream())) {
    editor_ = std::make_unique<ResponseEditor>(std::move(edits_), response_.is_event_stream());
  }
  const bool is_unchanged = !editor_ && !writer_.protocol().has_frames();
  const bool keeps_length = !follows_heartbeat && (upstream_.is_complete() || (head.content_length && is_unchanged));
  const Framing open_ended = request.is_http_1_1 ? Framing::chunks : Framing::close;
  const bool is_for_administrator = context_.caller != nullptr && context_.caller->is_administrator;
  request.keep_alive = request.keep_alive && !downstream_.is_draining;
  writer_.begin(head, keeps_length ? Framing::length : open_ended, response_.is_event_stream(),
                is_for_administrator ? fmt::format("X-Davit-Replica: {}\r\nX-Davit-Reason: {}\r\n",
                                                   slot_.replica()->name, slot_.reason())
                                     : "");
  return {};
}

Result<> Relay::take_body() {
  while (true) {
    const std::string_view piece = TRY(upstream_.next_piece());
    if (piece.empty()) return {};
    response_.on_piece(piece);
    if (state_ != State::delivering && !response_.is_success() && is_for_loaded_adapter(slot_)) {
      has_lost_adapter_ = has_lost_adapter_ || engines::denies_adapter(response_.status(), piece, slot_.model());
    }
    add_output(editor_ ? editor_->add(piece) : piece);
  }
}

void Relay::add_output(std::string_view bytes) {
  if (capture_) capture_->add_output(bytes);
  if (context_.picker != nullptr) context_.picker->observe(bytes);
  if (state_ != State::quoting) return writer_.add(bytes);
  quoted_ += bytes.substr(0, max_quoted_bytes - quoted_.size());
}

// From here on the response is the caller's, and there is no other attempt.
void Relay::commit() {
  if (state_ == State::holding) state_ = State::delivering;
  if (context_.route != nullptr) context_.route->edit_response(writer_.head());
  if (downstream_.heartbeat.has_sent_head()) writer_.drop_head();
  if (capture_) capture_->keep();
  downstream_.reader.release_body();
}

// One of the two connections has ended, or the engine's has gone silent, short of the body's end.
Task<AttemptResult> Relay::end_early(Io cause) {
  if (state_ != State::delivering) co_return fail_attempt(cause);
  context_.request.keep_alive = false;
  http::Channel& client = downstream_.client;
  if (response_.events().is_closed() || response_.events().error()) {
    // The caller has had the stream's last event. OpenAI's clients hang up on it, without waiting for the body to end.
    finish({});
    std::array pieces{http::last_chunk};
    const bool lacks_last_chunk = writer_.framing() == Framing::chunks && client.is_open();
    if (lacks_last_chunk) co_await client.write(pieces, dispatch_.settings.client_timeout);
  } else if (client.is_open()) {
    co_await report_break(cause);
  } else {
    finish("caller_left");
  }
  co_return AttemptResult::finished;
}

// Where no event can be added, closing the connection short of the body's end is what tells the caller.
Task<> Relay::report_break(Io cause) {
  slot_.note(HealthSignal::unresponsive);
  const LocalReply reply = reply_for(cause == Io::timed_out ? AttemptResult::timed_out : AttemptResult::crashed);
  finish(reply.code);
  if (can_insert_event() || writer_.protocol().has_frames()) {
    const std::string event = writer_.format_failure(reply);
    std::array pieces{std::string_view(event)};
    co_await downstream_.client.write(pieces, dispatch_.settings.client_timeout);
  } else if (writer_.framing() == Framing::close) {
    downstream_.client.abort();
  }
}

AttemptResult Relay::fail_attempt(Io cause) {
  if (!downstream_.client.is_open()) return finish("caller_left");
  if (is_abandoned_) return AttemptResult::crashed;
  return note_broken_call(cause, upstream_.is_reused() && state_ == State::awaiting_head, slot_);
}

AttemptResult Relay::finish(std::string_view error) {
  response_.on_end(error, editor_ ? editor_->response_id() : std::string_view());
  return AttemptResult::finished;
}

Attempt Relay::conclude(AttemptResult result) const {
  return {result, result == AttemptResult::finished ? LocalReply() : reply_for(result)};
}

LocalReply Relay::reply_for(AttemptResult result) const {
  const std::optional<StreamError>& event = response_.events().error();
  const std::string_view event_message = event ? event->message : std::string_view();
  return explain({.result = result,
                  .replica = slot_.replica()->name,
                  .is_static = slot_.endpoint()->key.name.empty(),
                  .status = response_.status(),
                  .message = result == AttemptResult::quoted_error ? quoted_ : event_message,
                  .handshake_error = upstream_.channel().handshake_error(),
                  .limit = silence_limit()});
}

SilenceLimit Relay::silence_limit() const {
  const Settings& settings = dispatch_.settings;
  const api::Endpoint& endpoint = *slot_.endpoint();
  if (state_ == State::delivering && !endpoint.idle_timeout) return {settings.silence_timeout, "--silence-timeout"};
  return first_byte_limit(settings, endpoint, context_.parsed.streamed);
}

// Once the engine has answered, only the gaps between a stream's events can take a heartbeat.
Duration Relay::time_to_heartbeat() const {
  const bool is_in_gap = context_.parsed.streamed && response_.is_success() && can_insert_event();
  return state_ == State::awaiting_head || is_in_gap ? downstream_.heartbeat.time_left() : Duration::max();
}

bool Relay::can_insert_event() const {
  if (!response_.is_event_stream() || writer_.framing() == Framing::length) return false;
  return state_ == State::holding || response_.events().is_at_boundary();
}

// A failure in place of a stream's first token is never passed on as a success, even with no other replica to try.
bool Relay::is_server_error() const {
  if (state_ == State::delivering) return false;
  const EventStream& events = response_.events();
  if (response_.is_success()) return events.error() && !events.error()->is_refusal && !events.has_output();
  const int status = response_.status();
  return status == 401 || (has_fallback_ && (status == 500 || status == 502 || status == 503));
}

bool Relay::is_deliverable() const {
  if (state_ == State::quoting) return !quoted_.empty();
  const size_t bytes = writer_.pending_body_bytes();
  const bool is_opening = state_ == State::holding && can_insert_event() && response_.events().is_opening();
  return bytes > 0 && (!is_opening || bytes >= max_opening_bytes);
}

// A stream without a length looks the same whether it ended or its engine died, but for its closing event.
bool Relay::is_whole_at_close() const {
  if (!upstream_.ends_at_close() || !downstream_.client.is_open() || is_abandoned_) return false;
  if (!response_.is_event_stream()) return true;
  const EventStream& events = response_.events();
  return state_ == State::delivering && events.is_at_boundary() &&
         (events.is_closed() || !generates_text(context_.path));
}

Task<Attempt> relay_once(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream,
                         Slot& slot, bool has_fallback) {
  Relay relay(dispatch, context, downstream, slot, has_fallback);
  const AttemptResult result = co_await relay.run();
  co_return relay.conclude(result);
}

}  // namespace davit::gateway
