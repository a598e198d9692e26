// Small operations on text that the standard library lacks.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace davit {

using Strings = std::vector<std::string>;

// The pieces between separators, empty ones included. Empty text has none.
std::vector<std::string_view> split(std::string_view text, char separator);
// What comes before and after the first separator. Without one, all of the text comes before.
std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator);
std::string join(const Strings& pieces, std::string_view separator);
// Both allocate at most once.
void append(std::string& into, std::initializer_list<std::string_view> pieces);
std::string concatenate(std::initializer_list<std::string_view> pieces);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);

// At most `limit` bytes and an ellipsis, never ending inside a UTF-8 character.
std::string shorten(std::string_view text, size_t limit);
// Replaces control characters other than newline and tab, so that foreign text cannot steer a terminal.
std::string printable(std::string_view text);
// "1 replica", "2 replicas".
std::string counted(long long count, std::string_view noun);

// `did you mean "x"?` for the candidate that `word` is most likely a slip for; empty if none is close.
std::string did_you_mean(std::string_view word, const Strings& candidates);

// Empty unless all of the text is a number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

// An environment variable's value; empty when it is unset.
std::string environment(const char* name);

}  // namespace davit
