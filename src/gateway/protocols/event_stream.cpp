#include "gateway/protocols/event_stream.hpp"

#include <algorithm>
#include <array>

#include "base/json.hpp"
#include "base/text.hpp"

namespace davit::gateway {
namespace {

// That of the longest marker.
constexpr size_t max_line_start_bytes = 26;
constexpr size_t max_error_bytes = size_t{64} << 10;
constexpr size_t max_error_message_bytes = 500;

// vLLM, SGLang and llama.cpp give an HTTP status as the code. The others name a type.
StreamError read_error(std::string_view event) {
  const Json data = parse_json(event.substr(std::min(event.find('{'), event.size()))).value_or(Json());
  const Json* error = &data;
  for (const char* path : {"error", "response.error"}) {
    if (at(data, path).is_object()) error = &at(data, path);
  }
  const std::string message = shorten(text_at_or(*error, "message", text_at(data, "error")), max_error_message_bytes);
  const bool blames_request = integer_at(*error, "code") / 100 == 4 ||
                              text_at(*error, "type") == "invalid_request_error" ||
                              text_at(*error, "error_type") == "validation";
  // Older versions of vLLM call every error in a stream a bad request, the engine's death too.
  return {.message = message, .is_refusal = blames_request && !message.starts_with("EngineCore encountered an issue")};
}

}  // namespace

EventStream::Kind EventStream::kind_of(std::string_view line_start, bool is_whole) {
  static constexpr auto markers = std::to_array<std::pair<std::string_view, Kind>>({
      {":", Kind::comment},
      {"event:response.created", Kind::opening},
      {"event:response.queued", Kind::opening},
      {"event:response.in_progress", Kind::opening},
      {"event:message_start", Kind::opening},
      {"event:ping", Kind::opening},
      {"data:[DONE]", Kind::closing},
      {"event:response.completed", Kind::closing},
      {"event:response.incomplete", Kind::closing},
      {"event:message_stop", Kind::closing},
      {R"(data:{"error":{)", Kind::error},
      {R"(data:{"error":")", Kind::error},
      {R"(data:{"object":"error")", Kind::error},
      {"event:error", Kind::error},
      {"event:response.failed", Kind::error},
      {"error:", Kind::error},
  });
  for (const auto& [marker, kind] : markers) {
    if (line_start.starts_with(marker)) return kind;
    if (!is_whole && marker.starts_with(line_start)) return Kind::unknown;
  }
  return Kind::output;
}

void EventStream::observe(std::string_view piece) {
  while (!piece.empty()) {
    const size_t end = std::min(piece.find('\n'), piece.size());
    const bool ends_line = end < piece.size();
    if (piece.find_first_not_of('\r') < end) line_ends_ = 0;
    if (line_ends_ == 0) add_to_line(piece.substr(0, end), ends_line);
    if (!ends_line) return;
    if (line_ends_ == 1) end_event();
    line_ends_ = std::min(line_ends_ + 1, 2);
    line_ = Kind::unknown;
    line_start_.clear();
    piece.remove_prefix(end + 1);
  }
}

EventStream::Kind EventStream::identify_line(std::string_view text, bool ends_line) {
  // Nearly every line of a completion opens so, and no marker does.
  if (line_start_.empty() && text.starts_with(R"(data: {"id")")) return Kind::output;
  for (size_t i = 0; i < text.size() && line_start_.size() < max_line_start_bytes; ++i) {
    if (text[i] != ' ') line_start_ += text[i];
  }
  return kind_of(line_start_, ends_line);
}

void EventStream::add_to_line(std::string_view text, bool ends_line) {
  if (line_ == Kind::unknown) {
    line_ = identify_line(text, ends_line);
    // An event is what its first field says, unless a later one closes or fails the stream.
    if (line_ != Kind::comment && (event_ == Kind::unknown || line_ > Kind::output)) event_ = std::max(event_, line_);
    has_comment_ = has_comment_ || line_ == Kind::comment;
    has_output_ = has_output_ || event_ == Kind::output;
  }
  if (event_ == Kind::error || line_ == Kind::unknown) {
    error_text_ += text.substr(0, max_error_bytes - error_text_.size());
  } else {
    error_text_.clear();
  }
}

void EventStream::end_event() {
  output_events_ += event_ == Kind::output ? 1 : 0;
  is_closed_ = is_closed_ || event_ == Kind::closing;
  if (event_ == Kind::error && !error_) error_ = read_error(error_text_);
  error_text_.clear();
  event_ = Kind::unknown;
}

}  // namespace davit::gateway
