// Makes the few changes that an answer needs as it passes: it takes out usage that only the gateway asked for,
// gives stored responses and adapters the names by which callers know them, and hides that a request was split.
// Everything else passes byte for byte.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "http/buffer.hpp"

namespace davit::gateway {

struct ResponseEdits {
  // The event that ends a stream with nothing but usage, and the usage in its other events.
  bool hides_final_usage = false;
  bool hides_running_usage = false;
  // Gives what is appended to a response's id; may be null.
  std::function<std::string(std::string_view)> id_suffix;
  // The member "model" as the engine writes it, and what takes its place. Both are empty to leave it.
  std::string engine_model;
  std::string callers_model;
  // As in Handoff.
  std::optional<std::uint64_t> cached_tokens;

  [[nodiscard]] bool apply_to(bool is_event_stream) const {
    return id_suffix || !engine_model.empty() || cached_tokens || (is_event_stream && hides_running_usage);
  }
};

class ResponseEditor {
 public:
  ResponseEditor(ResponseEdits edits, bool is_event_stream)
      : edits_(std::move(edits)), is_event_stream_(is_event_stream) {}

  // Both give the bytes that are ready, which stay valid until the next call. A line of a stream, or a whole answer, is
  // held until it is complete.
  std::string_view add(std::string_view piece);
  std::string_view finish();

  // The engine's own; empty if none has passed.
  [[nodiscard]] const std::string& response_id() const { return response_id_; }

 private:
  std::string_view restated();
  void take_line(std::string_view line);
  // False if the event is to be dropped.
  bool hide_usage(std::string_view text, std::string_view object);
  // Copies `text` up to the end of each id in `object`, which lies in it, and returns what is left.
  std::string_view extend_ids(std::string_view text, std::string_view object, bool is_event);

  ResponseEdits edits_;
  bool is_event_stream_;
  http::Buffer held_;
  std::string ready_;
  bool is_dropping_event_ = false;
  // Set once more was held than any answer should have. The rest then passes as it is.
  bool has_given_up_ = false;
  std::string response_id_;
};

}  // namespace davit::gateway
