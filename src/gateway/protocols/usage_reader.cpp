#include "gateway/protocols/usage_reader.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"
#include "gateway/request/json_scanner.hpp"
#include "http/buffer.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_key_bytes = 16;
constexpr size_t max_report_bytes = 8192;

constexpr auto is_structural = [] {
  std::array<bool, 256> table{};
  for (const unsigned char c : std::string_view("\"{}[]\n")) table.at(c) = true;
  return table;
}();

// As written; empty if there is none. `path` is dotted.
std::string_view value_at(std::string_view object, std::string_view path) {
  const auto [name, rest] = cut(path, '.');
  JsonScanner scanner(object, max_report_bytes);
  for (JsonScanner::Member member; scanner.next(member);) {
    if (member.key.substr(1, member.key.size() - 2) != name) continue;
    return rest.empty() ? member.value : value_at(member.value, rest);
  }
  return {};
}

// The first of these that holds a count.
std::optional<std::uint64_t> count_at(std::string_view report, std::initializer_list<std::string_view> paths) {
  for (const std::string_view path : paths) {
    if (const auto count = parse_number<std::uint32_t>(value_at(report, path))) return *count;
  }
  return std::nullopt;
}

std::string_view without_padding(std::string_view report) {
  return report.substr(0, report.size() - http::Buffer::padding);
}

void read_usage(std::string_view usage, Tokens& tokens) {
  const auto output = count_at(usage, {"completion_tokens", "output_tokens"});
  auto prompt = count_at(usage, {"prompt_tokens", "input_tokens"});
  // Rerankers give only a total.
  if (!prompt && !output) prompt = count_at(usage, {"total_tokens"});
  if (output || (prompt && !tokens.output)) tokens.output = output.value_or(0);
  if (!prompt) return;
  // Anthropic's input_tokens leaves out both.
  const auto read_from_cache = count_at(usage, {"cache_read_input_tokens"});
  const std::uint64_t apart =
      read_from_cache.value_or(0) + count_at(usage, {"cache_creation_input_tokens"}).value_or(0);
  tokens.prompt = *prompt + (apart > 0 && value_at(usage, "prompt_tokens").empty() ? apart : 0);
  tokens.cached = count_at(
      usage, {"prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "cache_read_input_tokens"});
}

void read_timings(std::string_view timings, Tokens& tokens) {
  const auto cached = count_at(timings, {"cache_n"});
  const auto computed = count_at(timings, {"prompt_n"});
  if (!tokens.cached) tokens.cached = cached;
  if (!tokens.prompt && computed) tokens.prompt = *computed + cached.value_or(0);
  if (!tokens.output) tokens.output = count_at(timings, {"predicted_n"});
}

}  // namespace

bool UsageReader::observe(std::string_view piece, bool is_event_stream) {
  // Nearly every piece of a stream is whole lines that report nothing.
  const bool is_whole_lines = is_event_stream && depth_ == 0 && piece.ends_with('\n');
  if (is_whole_lines && !piece.contains("usage\"") && !piece.contains("gs\":")) return false;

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
  size_t end = 0;
  while (end < text.size() && (is_escaped_ || text[end] != '"')) {
    is_escaped_ = !is_escaped_ && text[end] == '\\';
    ++end;
  }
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
  report_ = '{';
}

bool UsageReader::close() {
  if (depth_ == 0) return false;
  const bool ends_report = depth_ == report_depth_;
  --depth_;
  if (!ends_report) return false;
  report_depth_ = 0;
  report_.append(http::Buffer::padding, ' ');
  (is_timings_ ? timings_ : first_usage_.empty() ? first_usage_ : last_usage_).swap(report_);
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
