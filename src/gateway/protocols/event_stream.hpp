// Follows a stream of server-sent events as its bytes go by, however they are cut. An engine sends status 200 before
// it has begun to work, so only the events tell when the first token came, and whether the answer was whole or failed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace davit::gateway {

// Whether the streams of this path of an engine are among those that EventStream knows.
inline bool generates_text(std::string_view path) {
  return path.ends_with("/completions") || path == "/v1/responses" || path == "/v1/messages";
}

// False for the paths that an engine's server answers by itself, which show nothing of how its model is.
inline bool needs_model(std::string_view path) {
  return !path.ends_with("tokenize") && !path.ends_with("/count_tokens") && !path.starts_with("/v1/responses/");
}

struct StreamError {
  std::string message;
  // Whether the engine refused the request, as it would with a 4xx. Otherwise it failed.
  bool is_refusal = false;

  // For metrics and the access log.
  [[nodiscard]] std::string_view code() const { return is_refusal ? "engine_refused" : "engine_failed"; }
};

// It knows the events of OpenAI's completions and Responses, and of Anthropic's messages.
class EventStream {
 public:
  void observe(std::string_view piece);

  // Events other than those that open, close or fail a stream.
  [[nodiscard]] std::uint64_t output_events() const { return output_events_; }
  // Whether one of those has begun.
  [[nodiscard]] bool has_output() const { return has_output_; }
  // Whether all so far is of no use to a caller by itself: opening events, or one whose kind is not yet known.
  [[nodiscard]] bool is_opening() const { return !has_output_ && !has_comment_ && !is_closed_ && !error_; }
  [[nodiscard]] bool is_at_boundary() const { return line_ends_ >= 2; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  // The first, once its event is whole.
  [[nodiscard]] const std::optional<StreamError>& error() const { return error_; }

 private:
  enum class Kind : std::uint8_t { unknown, comment, opening, output, closing, error };

  static Kind kind_of(std::string_view line_start, bool is_whole);
  Kind identify_line(std::string_view text, bool ends_line);
  void add_to_line(std::string_view text, bool ends_line);
  void end_event();

  // Without its spaces, and kept only until it shows the line's kind.
  std::string line_start_;
  Kind line_ = Kind::unknown;
  Kind event_ = Kind::unknown;
  // What has passed of an event that is, or may yet be, an error.
  std::string error_text_;
  // How many line ends came last in a row. A stream starts at a boundary.
  int line_ends_ = 2;

  std::uint64_t output_events_ = 0;
  bool has_output_ = false;
  bool has_comment_ = false;
  bool is_closed_ = false;
  std::optional<StreamError> error_;
};

}  // namespace davit::gateway
