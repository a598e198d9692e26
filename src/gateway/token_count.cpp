#include "gateway/token_count.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace davit::gateway {
namespace {

// Longer than any engine's usage object.
constexpr size_t usage_window = 512;

// Inside a JSON string a quote is escaped, so a key with its closing quote and colon is never part of a model's text.
std::optional<std::string_view> after(std::string_view text, std::string_view key) {
  // Quotes are everywhere in JSON, so the search starts from the key's first letter.
  size_t at = text.find(key.substr(1), 1);
  while (at != std::string_view::npos && text[at - 1] != '"') at = text.find(key.substr(1), at + 1);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at - 1 + key.size());
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

void read_number(std::string_view usage, std::string_view openai_key, std::string_view other_key,
                 std::optional<std::uint64_t>& into) {
  auto value = after(usage, openai_key);
  if (!value) value = after(usage, other_key);
  std::uint64_t number = 0;
  if (value && std::from_chars(value->begin(), value->end(), number).ec == std::errc{}) into = number;
}

bool is_closing(std::string_view event) {
  return event == "message_stop" || event == "response.completed" || event == "response.failed" ||
         event == "response.incomplete";
}

}  // namespace

// Anthropic's protocol gives a figure at the start too, which a stream that is cut short never corrects.
std::uint64_t TokenCount::output_tokens() const {
  if (!output_) return events_ - std::min<std::uint64_t>(events_, saw_done_ ? 1 : 0);
  return *output_ + (saw_done_ ? 0 : events_ - events_at_usage_);
}

void TokenCount::observe(std::string_view piece, bool is_event_stream) {
  bool has_usage = !tail_.empty() && find_usage(tail_.append(piece.substr(0, usage_window)));
  const bool is_all_in_tail = !tail_.empty() && piece.size() <= usage_window;
  if (!is_all_in_tail) has_usage = find_usage(piece) || has_usage;
  if (is_event_stream) count_events(piece);
  if (has_usage) events_at_usage_ = events_;

  const std::string_view recent = is_all_in_tail ? tail_ : piece;
  const std::string_view end = recent.substr(recent.size() - std::min(recent.size(), usage_window));
  if (!is_event_stream || !is_at_event_boundary()) {
    tail_ = std::string(end);
    return;
  }
  saw_done_ = saw_done_ || end.substr(end.size() - std::min<size_t>(end.size(), 12)).contains("[DONE]");
  tail_.clear();
}

void TokenCount::count_events(std::string_view piece) {
  while (!piece.empty()) {
    const size_t end = std::min(piece.find('\n'), piece.size());
    if (piece.find_first_not_of('\r') < end) {
      if (is_at_event_boundary()) in_comment_ = piece.front() == ':';
      if (is_at_event_boundary() && piece.starts_with("event:")) saw_done_ = is_closing(trim(piece.substr(6, end - 6)));
      line_ends_ = 0;
    }
    if (end == piece.size()) return;
    if (line_ends_ == 1 && !in_comment_) ++events_;
    line_ends_ = std::min(line_ends_ + 1, 2);
    piece.remove_prefix(end + 1);
  }
}

bool TokenCount::find_usage(std::string_view text) {
  bool found = false;
  for (auto rest = after(text, R"("usage":)"); rest; rest = after(*rest, R"("usage":)")) {
    if (!rest->starts_with('{')) continue;
    const std::string_view usage = rest->substr(0, usage_window);
    read_number(usage, R"("prompt_tokens":)", R"("input_tokens":)", prompt_);
    read_number(usage, R"("completion_tokens":)", R"("output_tokens":)", output_);
    read_number(usage, R"("cached_tokens":)", R"("cache_n":)", cached_);
    found = true;
  }
  return found;
}

}  // namespace davit::gateway
