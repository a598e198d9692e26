// Steps over the members of a JSON object without parsing their values. Nearly all of a request is the inside of
// strings, which this crosses faster than a parser that indexes and validates them. Whether a value is
// well formed is left to the engine.
#pragma once

#include <cstdint>
#include <string_view>

namespace davit::gateway {

class JsonScanner {
 public:
  enum class State : std::uint8_t { reading, finished, malformed, too_deep };

  // As they are written, so strings keep their quotes and escapes.
  struct Member {
    std::string_view key;
    std::string_view value;
    // The strings in the value that are images or sounds in base64, and their length in all.
    size_t media = 0;
    size_t media_bytes = 0;
  };

  // `text` must be followed by at least 64 readable bytes.
  JsonScanner(std::string_view text, size_t max_depth);

  // False when there is no other; `state` then says why.
  bool next(Member& member);
  [[nodiscard]] State state() const { return state_; }

 private:
  void skip_space();
  bool take(char expected);
  // Empty if it does not end.
  std::string_view take_string();
  bool take_value(Member& member);

  const char* at_;
  const char* end_;
  size_t max_depth_;
  State state_ = State::reading;
};

}  // namespace davit::gateway
