#include "gateway/protocols/usage_reader.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/text.hpp"
#include "gateway/request/json_scanner.hpp"
#include "http/buffer.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_key_bytes = 16;
constexpr size_t usual_report_bytes = 192;
constexpr size_t max_report_bytes = 8192;
constexpr std::string_view usage_key = R"(,"usage":)";

constexpr auto is_structural = [] {
  std::array<bool, 256> table{};
  for (const unsigned char c : std::string_view("\"{}[]\n")) table.at(c) = true;
  return table;
}();

// The values that these members of `object` have, as written. One that is absent is empty.
template <class... Names>
auto values_of(std::string_view object, const Names&... wanted) {
  const std::array names{std::string_view(wanted)...};
  std::array<std::string_view, sizeof...(Names)> values;
  JsonScanner scanner(object, max_report_bytes);
  for (JsonScanner::Member member; scanner.next(member);) {
    const size_t place = std::ranges::find(names, member.key.substr(1, member.key.size() - 2)) - names.begin();
    if (place < values.size() && values[place].empty()) values[place] = member.value;
  }
  return values;
}

// The first of these that is a count.
std::optional<std::uint64_t> count_in(std::initializer_list<std::string_view> values) {
  for (const std::string_view value : values) {
    if (const auto count = parse_number<std::uint32_t>(value)) return *count;
  }
  return std::nullopt;
}

std::string_view cached_in(std::string_view details) { return values_of(details, "cached_tokens").front(); }

// Whether the character after `text` is escaped. `begins_in_escape` says the same of its first.
bool ends_in_escape(std::string_view text, bool begins_in_escape) {
  size_t backslashes = 0;
  while (backslashes < text.size() && text[text.size() - 1 - backslashes] == '\\') ++backslashes;
  return (backslashes % 2 == 1) != (begins_in_escape && backslashes == text.size());
}

void pad(std::string& report) { report.append(http::Buffer::padding, ' '); }

std::string_view without_padding(std::string_view report) {
  return report.substr(0, report.size() - http::Buffer::padding);
}

void read_timings(std::string_view timings, Tokens& tokens) {
  const auto [cache_n, prompt_n, predicted_n] = values_of(timings, "cache_n", "prompt_n", "predicted_n");
  const auto cached = count_in({cache_n});
  const auto computed = count_in({prompt_n});
  if (!tokens.cached) tokens.cached = cached;
  if (!tokens.prompt && computed) tokens.prompt = *computed + cached.value_or(0);
  if (!tokens.output) tokens.output = count_in({predicted_n});
}

}  // namespace

void read_usage(std::string_view usage, Tokens& tokens) {
  const auto [prompt_tokens, completion_tokens, input_tokens, output_tokens, total_tokens, prompt_details,
              input_details, cache_read, cache_creation] =
      values_of(usage, "prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens",
                "prompt_tokens_details", "input_tokens_details", "cache_read_input_tokens",
                "cache_creation_input_tokens");
  const auto output = count_in({completion_tokens, output_tokens});
  auto prompt = count_in({prompt_tokens, input_tokens});
  // Rerankers give only a total.
  if (!prompt && !output) prompt = count_in({total_tokens});
  if (output || (prompt && !tokens.output)) tokens.output = output.value_or(0);
  if (!prompt) return;
  // Anthropic's input_tokens leaves out both.
  const std::uint64_t apart = count_in({cache_read}).value_or(0) + count_in({cache_creation}).value_or(0);
  tokens.prompt = *prompt + (prompt_tokens.empty() ? apart : 0);
  tokens.cached = count_in({cached_in(prompt_details), cached_in(input_details), cache_read});
}

// These quotes cannot be inside a string, where they would be escaped. With no other brace after the usage's own, the
// last two close it and the object that it is a member of.
std::string_view trailing_usage(std::string_view line) {
  line = line.substr(0, line.find_last_not_of("\r\n") + 1);
  if (!line.ends_with("}}")) return {};
  const auto* brace = static_cast<const char*>(::memrchr(line.data(), '{', line.size()));
  if (brace == nullptr || !std::string_view(line.begin(), brace).ends_with(usage_key)) return {};
  const std::string_view usage(brace - usage_key.size(), line.end() - 1);
  return usage.find('}') == usage.size() - 1 ? usage : std::string_view();
}

bool UsageReader::observe(std::string_view piece, bool is_event_stream) {
  if (!is_event_stream) return follow_nesting(piece, false);
  bool has_report = false;
  while (!piece.empty()) {
    const std::string_view line = piece.substr(0, std::min(piece.find('\n'), piece.size()) + 1);
    piece.remove_prefix(line.size());
    has_report = observe_line(line) || has_report;
  }
  return has_report;
}

// Nearly every line of a stream comes whole, and either reports nothing or ends with its only report.
bool UsageReader::observe_line(std::string_view line) {
  if (depth_ > 0 || !line.ends_with('\n') || line.contains("gs\":")) return follow_nesting(line, true);
  const size_t mention = line.find("usage\"");
  if (mention == std::string_view::npos) return false;
  const std::string_view usage = trailing_usage(line);
  if (usage.empty() || &line[mention] < usage.begin() || usage.size() > max_report_bytes) {
    return follow_nesting(line, true);
  }
  pad(place_for_usage() = usage.substr(usage_key.size()));
  return true;
}

bool UsageReader::follow_nesting(std::string_view piece, bool is_event_stream) {
  bool has_report = false;
  while (!piece.empty()) {
    size_t used = 0;
    char mark = 0;
    if (is_in_string_) {
      used = cross_string(piece);
    } else {
      used = std::ranges::find_if(piece, [](unsigned char c) { return is_structural[c]; }) - piece.begin();
      if (used < piece.size()) mark = piece[used++];
    }
    if (report_depth_ > 0) report_ += piece.substr(0, std::min(used, max_report_bytes - report_.size()));
    piece.remove_prefix(used);
    if (mark == '"' && depth_ > 0) {
      is_in_string_ = true;
      key_.clear();
    }
    if (mark == '{' || mark == '[') open(mark);
    if (mark == '}' || mark == ']') has_report = close() || has_report;
    if (mark == '\n' && is_event_stream) depth_ = report_depth_ = 0;
  }
  return has_report;
}

// Returns how much of the text is part of the string.
size_t UsageReader::cross_string(std::string_view text) {
  size_t end = std::min(text.find('"'), text.size());
  while (ends_in_escape(text.substr(0, end), is_escaped_) && end < text.size()) {
    end = std::min(text.find('"', end + 1), text.size());
  }
  is_escaped_ = ends_in_escape(text.substr(0, end), is_escaped_);
  if (depth_ <= 2) key_ += text.substr(0, std::min(end, max_key_bytes - key_.size()));
  is_in_string_ = end == text.size();
  return is_in_string_ ? end : end + 1;
}

void UsageReader::open(char bracket) {
  const bool is_answers_field = bracket == '{' && (depth_ == 1 || (depth_ == 2 && is_in_answer_));
  if (depth_ == 1) is_in_answer_ = bracket == '{' && (key_ == "response" || key_ == "message");
  ++depth_;
  if (!is_answers_field || report_depth_ > 0 || (key_ != "usage" && key_ != "timings")) return;
  report_depth_ = depth_;
  is_timings_ = key_ == "timings";
  report_.reserve(usual_report_bytes);
  report_ = '{';
}

bool UsageReader::close() {
  if (depth_ == 0) return false;
  const bool ends_report = depth_ == report_depth_;
  --depth_;
  if (!ends_report) return false;
  report_depth_ = 0;
  pad(report_);
  (is_timings_ ? timings_ : place_for_usage()).swap(report_);
  return true;
}

Tokens UsageReader::reported() const {
  Tokens tokens;
  for (const std::string* usage : {&first_usage_, &last_usage_}) {
    if (!usage->empty()) read_usage(without_padding(*usage), tokens);
  }
  if (!timings_.empty()) read_timings(without_padding(timings_), tokens);
  return tokens;
}

}  // namespace davit::gateway
