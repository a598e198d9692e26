#include "gateway/dispatch/response_observer.hpp"

#include "http/message.hpp"

namespace davit::gateway {

void ResponseObserver::on_fallback(Slot* slot) {
  slot_ = slot;
  is_fallback_ = true;
}

void ResponseObserver::on_head(int status, std::string_view content_type, Visibility visibility) {
  status_ = status;
  is_event_stream_ = content_type.starts_with(http::event_stream_type);
  visibility_ = visibility;
  if (context_.record.span) context_.record.span->on_response_head(is_event_stream_);
}

void ResponseObserver::on_piece(std::string_view piece) {
  if (context_.record.first_byte) {
    const TimePoint previous = std::exchange(last_piece_at_, Clock::now());
    if (series_) series_->between_tokens.observe(last_piece_at_ - previous);
  }
  tokens_.observe(piece, is_event_stream_);
  if (context_.record.span) context_.record.span->on_response_piece(piece);
}

void ResponseObserver::on_delivery() {
  if (!context_.record.first_byte) note_first_byte();
  if (is_success() && uses_model_) note_output();
}

// An engine opens a stream before it has begun to work, so its events show how the replica is, if they can be seen.
void ResponseObserver::note_first_byte() {
  RequestRecord& record = context_.record;
  last_piece_at_ = Clock::now();
  record.status = record.sent_status = status_;
  record.first_byte = last_piece_at_ - context_.request.began;
  if (!is_event_stream_ || !is_success() || visibility_ == Visibility::none) {
    if (slot_ != nullptr) slot_->note_first_byte(health_signal_of(status_));
  } else if (visibility_ == Visibility::as_it_comes) {
    series_ = metrics_.series_for(record);
  }
}

// Comments that keep a stream alive come from the engine's server, and show nothing of its model.
void ResponseObserver::note_output() {
  if (is_event_stream_ && (!events().has_output() || noted_events_ == events().output_events())) return;
  const bool is_first_token = is_event_stream_ && !noted_events_;
  noted_events_ = events().output_events();
  if (is_first_token && visibility_ == Visibility::as_it_comes) {
    context_.record.first_token = last_piece_at_ - context_.request.began;
  }
  if (slot_ == nullptr) return;
  slot_->note_output();
  if (is_first_token) slot_->note_first_byte(routing::HealthSignal::success);
}

void ResponseObserver::on_end(std::string_view error, std::string_view response_id) {
  RequestRecord& record = context_.record;
  if (record.status == 0) record.status = caller_left_status;
  record.error = error;
  if (const std::optional<StreamError>& reported = events().error(); reported && record.status / 100 == 2) {
    record.error = reported->code();
    if (slot_ != nullptr) slot_->note(health_signal_of(*reported));
  }
  if (record.was_taken() && uses_model_) record.tokens = count_tokens(response_id);
}

Tokens ResponseObserver::count_tokens(std::string_view response_id) {
  RequestRecord& record = context_.record;
  const ParsedBody& parsed = context_.parsed;
  auto [tokens, usage] = tokens_.total(parsed);
  if (tokens.cached && context_.handoff != nullptr && context_.handoff->cached_tokens) {
    tokens.cached = context_.handoff->cached_tokens;
  }
  if (slot_ == nullptr || is_fallback_) return tokens;
  if (parsed.is_background && tokens.is_estimated) {
    record.unfinished_response = response_id;
  } else if (record.error.empty() && record.status / 100 == 2 && visibility_ != Visibility::none) {
    slot_->note(usage);
  }
  // A response that is not streamed shows nothing of the work done, so the replica's pace must tell.
  const bool has_left_unseen = record.status == caller_left_status && !parsed.streamed && generates_text(context_.path);
  if (has_left_unseen && !tokens.output) {
    const std::uint64_t limit = parsed.max_output_tokens;
    tokens.output = std::min(slot_->estimate_output(), limit > 0 ? limit : UINT64_MAX);
  }
  return tokens;
}

}  // namespace davit::gateway
