#include "gateway/picker/answer.hpp"

#include "http/message.hpp"

namespace davit::gateway::picker {

using routing::Symptom;

void Answer::take_headers(int status, std::string_view content_type, Sight sight) {
  record_.status = status;
  sight_ = sight;
  is_event_stream_ = status / 100 == 2 && content_type.starts_with(http::event_stream_type);
  if (sight != Sight::nothing && status / 100 == 2) return;
  begin();
  note_output();
}

void Answer::take_body(std::string_view piece) {
  if (piece.empty()) return;
  tokens_.observe(piece, is_event_stream_);
  if (!record_.first_byte) begin();
  note_output();
}

// An engine opens a stream before it has begun to work, so its events show how the replica is, if they can be seen.
void Answer::begin() {
  record_.first_byte = Clock::now() - request_.began;
  if (slot_ && (!is_event_stream_ || sight_ == Sight::nothing)) slot_->note_first_byte(symptom_of(record_.status));
}

void Answer::note_output() {
  if (record_.status / 100 != 2 || request_.method != "POST" || !needs_model(request_.path())) return;
  if (is_event_stream_ && !tokens_.events().has_output()) return;
  if (slot_) slot_->note_output();
  if (!is_event_stream_ || std::exchange(has_reported_start_, true)) return;
  if (sight_ == Sight::as_it_comes) record_.first_token = Clock::now() - request_.began;
  if (slot_) slot_->note_first_byte(Symptom::none);
}

// A proxy ends its call in the same way whether the caller left or the engine broke off, so neither is blamed.
void Answer::finish(bool has_ended, const BodyFacts& body) {
  const auto [tokens, usage] = tokens_.total(body);
  const EventStream& events = tokens_.events();
  // OpenAI's clients hang up on a stream's closing event, without waiting for the body to end.
  const bool is_whole = has_ended || events.is_closed();
  if (record_.status == 0) record_.status = caller_left_status;
  if (events.error()) {
    record_.error = events.error()->code();
    if (slot_) slot_->note(symptom_of(*events.error()));
  } else if (!is_whole && sight_ != Sight::nothing) {
    record_.error = "cut_short";
  } else if (slot_ && is_whole && !is_fallback_ && record_.status / 100 == 2) {
    slot_->note(usage);
  }
  if (record_.status / 100 == 2 && needs_model(request_.path())) record_.tokens = tokens;
  slot_.reset();
}

}  // namespace davit::gateway::picker
