#include "gateway/request/json_scanner.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>
#include <utility>

namespace davit::gateway {
namespace {

constexpr size_t min_media_bytes = 4096;

#if defined(__x86_64__)
// Marks those of the 32 bytes at `at` that are `wanted`.
[[gnu::target("avx2")]] __m256i places_of(char wanted, const char* at) {
  return _mm256_cmpeq_epi8(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at)), _mm256_set1_epi8(wanted));
}

// Passes over the quotes that follow a lone backslash, which in text are nearly all of them. It looks two bytes back,
// where there are at least the object's brace and the string's opening quote.
[[gnu::target("avx2")]] const char* next_likely_end(const char* at, const char* end) {
  for (; at < end; at += sizeof(__m256i)) {
    const __m256i escaped = _mm256_andnot_si256(places_of('\\', at - 2), places_of('\\', at - 1));
    const std::uint32_t ends = _mm256_movemask_epi8(_mm256_andnot_si256(escaped, places_of('"', at)));
    if (ends != 0) return at + std::countr_zero(ends);
  }
  return end;
}
#endif

// The next quote that may end a string. At or past `end` if there is none.
const char* next_possible_end(const char* at, const char* end) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return next_likely_end(at, end);
#endif
  const void* quote = std::memchr(at, '"', end - at);
  return quote == nullptr ? end : static_cast<const char*>(quote);
}

bool is_escaped(const char* quote) {
  const char* first = quote;
  while (first[-1] == '\\') --first;
  return (quote - first) % 2 == 1;
}

bool is_media(std::string_view string) {
  if (string.size() < min_media_bytes) return false;
  const auto is_base64 = [](unsigned char c) { return std::isalnum(c) != 0 || c == '+' || c == '/' || c == '\\'; };
  return string.starts_with("\"data:") || std::ranges::all_of(string.substr(1, 256), is_base64);
}

}  // namespace

JsonScanner::JsonScanner(std::string_view text, size_t max_depth)
    : at_(text.begin()), end_(text.end()), max_depth_(max_depth) {
  if (!take('{')) {
    state_ = State::malformed;
  } else if (take('}')) {
    state_ = State::finished;
  }
}

bool JsonScanner::next(Member& member) {
  if (state_ != State::reading) return false;
  skip_space();
  member = {.key = take_string()};
  if (member.key.empty() || !take(':') || !take_value(member)) {
    if (state_ == State::reading) state_ = State::malformed;
    return false;
  }
  if (!take(',')) state_ = take('}') ? State::finished : State::malformed;
  return true;
}

void JsonScanner::skip_space() {
  while (at_ < end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
}

bool JsonScanner::take(char expected) {
  skip_space();
  if (at_ == end_ || *at_ != expected) return false;
  ++at_;
  return true;
}

std::string_view JsonScanner::take_string() {
  if (at_ == end_ || *at_ != '"') return {};
  const char* quote = next_possible_end(at_ + 1, end_);
  while (quote < end_ && is_escaped(quote)) quote = next_possible_end(quote + 1, end_);
  if (quote >= end_) return {};
  return {std::exchange(at_, quote + 1), quote + 1};
}

// A value runs to the first comma or closing bracket that is in none of its own.
bool JsonScanner::take_value(Member& member) {
  skip_space();
  const char* const begin = at_;
  for (size_t depth = 1; at_ < end_;) {
    const char c = *at_;
    if (c == '"') {
      const std::string_view string = take_string();
      if (string.empty()) return false;
      if (!is_media(string)) continue;
      ++member.media;
      member.media_bytes += string.size();
      continue;
    }
    const bool closes = c == '}' || c == ']';
    if (depth == 1 && (closes || c == ',')) {
      member.value = {begin, at_};
      member.value = member.value.substr(0, member.value.find_last_not_of(" \n\r\t") + 1);
      return !member.value.empty();
    }
    if (closes) --depth;
    if ((c == '{' || c == '[') && ++depth > max_depth_) {
      state_ = State::too_deep;
      return false;
    }
    ++at_;
  }
  return false;
}

}  // namespace davit::gateway
