// Finds the usage that an engine reports, in an answer or its events, however their bytes are cut. It follows the
// JSON's nesting, since an answer can repeat whatever its caller wrote, an object called "usage" included.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace davit::gateway {

// Each is empty if it is not known.
struct Tokens {
  // With those that were cached.
  std::optional<std::uint64_t> prompt;
  std::optional<std::uint64_t> cached;
  std::optional<std::uint64_t> output;
  // Whether any of them is not the engine's own count.
  bool is_estimated = false;

  [[nodiscard]] std::uint64_t total() const { return prompt.value_or(0) + output.value_or(0); }
};

// Adds what a "usage" object says. It must be followed by http::Buffer::padding readable bytes.
void read_usage(std::string_view usage, Tokens& tokens);

// The last member of the JSON object in a line, with the comma before it, if that is a usage with no object inside it.
// Otherwise it is empty. vLLM and SGLang put running usage there, so that most events need no more reading than this.
std::string_view trailing_usage(std::string_view line);

class UsageReader {
 public:
  // True if a report ended in this piece.
  bool observe(std::string_view piece, bool is_event_stream);
  [[nodiscard]] Tokens reported() const;

 private:
  bool observe_line(std::string_view line);
  bool follow_nesting(std::string_view piece, bool is_event_stream);
  size_t cross_string(std::string_view text);
  void open(char bracket);
  // True if that ends a report.
  bool close();
  std::string& place_for_usage() { return first_usage_.empty() ? first_usage_ : last_usage_; }

  int depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  // The start of the last string, which before a bracket is its key.
  std::string key_;
  // Whether the object at depth two is the answer that an event wraps.
  bool is_in_answer_ = false;
  // That of the report being read; zero outside one.
  int report_depth_ = 0;
  bool is_timings_ = false;
  std::string report_;

  // Anthropic's protocol reports the prompt at a stream's start, and the output at its end.
  std::string first_usage_;
  std::string last_usage_;
  // llama.cpp's, which it gives unasked.
  std::string timings_;
};

}  // namespace davit::gateway
