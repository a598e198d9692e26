#include "gateway/token_count.hpp"

#include <algorithm>
#include <charconv>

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

bool begins_with_role_alone(std::string_view events) {
  const std::string_view event = events.substr(0, events.find("\n\n"));
  const std::string_view content = after(event, R"("content":)").value_or("");
  return after(event, R"("role":)") && (content.starts_with(R"("")") || content.starts_with("null"));
}

}  // namespace

// Anthropic's protocol gives a figure at the start too, which a stream that is cut short never corrects.
std::uint64_t TokenCount::output_tokens() const {
  if (!output_) return events_.output_events() - (opens_with_role_ && events_.output_events() > 0 ? 1 : 0);
  return *output_ + (events_.is_closed() ? 0 : events_.output_events() - events_at_usage_);
}

void TokenCount::observe(std::string_view piece, bool is_event_stream) {
  bool has_usage = !tail_.empty() && find_usage(tail_.append(piece.substr(0, usage_window)));
  const bool is_all_in_tail = !tail_.empty() && piece.size() <= usage_window;
  if (!is_all_in_tail) has_usage = find_usage(piece) || has_usage;
  if (is_event_stream && !opens_with_role_ && events_.output_events() == 0) {
    opens_with_role_ = begins_with_role_alone(tail_.empty() ? piece : tail_);
  }
  if (is_event_stream) events_.observe(piece);
  if (has_usage) events_at_usage_ = events_.output_events();

  if (is_event_stream && events_.is_at_boundary()) return tail_.clear();
  const std::string_view recent = is_all_in_tail ? tail_ : piece;
  tail_ = std::string(recent.substr(recent.size() - std::min(recent.size(), usage_window)));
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
