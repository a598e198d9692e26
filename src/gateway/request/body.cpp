#include "gateway/request/body.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json.hpp"
#include "base/pattern.hpp"
#include "gateway/request/json_scanner.hpp"

namespace davit::gateway {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
// About what an image or a sound costs, whatever its size.
constexpr size_t tokens_per_medium = 1000;
// Far longer than any name, so that a huge one is not parsed only to be refused.
constexpr size_t max_name_bytes = 4096;

constexpr std::string_view form_type =
    R"(^[^;=]*;(\s*charset=[-\w]+\s*;)?\s*boundary=("[^"\\;]+"|[^"\\;]+)(\s*;\s*charset=[-\w]+)?\s*$)";
// They can be long, and cost no tokens. Any other text, list or object may reach the model.
constexpr auto opaque_fields = std::to_array<std::string_view>(
    {"cache_salt", "guided_json", "logit_bias", "metadata", "model", "previous_response_id", "response_format", "stop",
     "stream_options", "structured_outputs", "user"});

bool is_utf8(std::string_view text) { return text_of(to_text(text)) == text; }

std::string_view* place_for(std::string_view key, ParsedBody& parsed) {
  if (key == "model") return &parsed.model_bytes;
  if (key == "tools") return &parsed.tools;
  if (key == "system" || key == "instructions") return &parsed.system;
  if (key == "stream_options") return &parsed.stream_options;
  if (key == "previous_response_id") return &parsed.previous_response_id;
  if (key == "request_id") return &parsed.request_id;
  return key == "cache_salt" ? &parsed.cache_salt : nullptr;
}

// vLLM's, SGLang's and TensorRT-LLM's. vLLM also copies vllm_xargs to where it reads the first from.
bool names_transfer(std::string_view key, std::string_view value) {
  if (key == "vllm_xargs") return value.contains("_transfer_params") || value.contains("\\u");
  const bool is_one =
      key.ends_with("_transfer_params") || key.starts_with("bootstrap_") || key == "disaggregated_params";
  return is_one && value != "null";
}

// Texts, or lists of token ids.
bool lists_prompts(std::string_view value) {
  return value.starts_with('[') && trim(value.substr(1)).find_first_of("\"[") == 0;
}

std::uint8_t limit_named(std::string_view key) {
  if (key == "max_tokens") return ParsedBody::max_tokens;
  if (key == "max_completion_tokens") return ParsedBody::max_completion_tokens;
  if (key == "max_output_tokens") return ParsedBody::max_responses_tokens;
  return key == "n_predict" ? ParsedBody::n_predict : 0;
}

// Of a field that is given twice, engines take the last.
void take_limit(std::uint8_t limit, std::string_view value, ParsedBody& parsed) {
  const std::uint64_t tokens = parse_number<std::uint64_t>(value).value_or(0);
  parsed.max_output_tokens = std::max(parsed.max_output_tokens, tokens);
  parsed.limits = tokens > 0 ? parsed.limits | limit : parsed.limits & ~limit;
  if (tokens == 0 && value != "null") parsed.odd_limits |= limit;
}

void take_member(const JsonScanner::Member& member, ParsedBody& parsed) {
  const std::string unescaped = text_of(member.key);
  const std::string_view key = unescaped;
  const std::string_view value = member.value;
  if (std::string_view* place = place_for(key, parsed)) *place = value;
  if ((key == "messages" || key == "prompt" || key == "input") && value.size() >= parsed.prompt.size()) {
    parsed.prompt = value;
  }
  const bool may_hold_text = value.front() == '"' || value.front() == '[' || value.front() == '{';
  if (may_hold_text && !std::ranges::binary_search(opaque_fields, key)) {
    parsed.has_media = parsed.has_media || member.media > 0;
    parsed.estimated_tokens +=
        (value.size() - member.media_bytes) / routing::bytes_per_token + member.media * tokens_per_medium;
  }
  if (key == "stream") parsed.streamed = is_true(value);
  if (key == "background") parsed.is_background = is_true(value);
  if ((key == "n" && value != "1" && value != "null") || (key == "prompt" && lists_prompts(value))) {
    parsed.is_batch = true;
  }
  if ((key == "n" || key == "best_of" || key == "n_cmpl") && value != "null") {
    parsed.answers = std::max(parsed.answers, parse_number<double>(value).value_or(INFINITY));
  }
  if (const std::uint8_t limit = limit_named(key); limit != 0) take_limit(limit, value, parsed);
  if (key == "lora_path" && value != "null") {
    parsed.adapter = value.starts_with('"') ? text_of(value) : shorten(value, 100);
  }
  if (names_transfer(key, value)) parsed.transfer_field = shorten(key, 100);
  parsed.insertion_point = value.substr(value.size());
}

JsonScanner::State scan_json(std::string_view body, size_t max_depth, ParsedBody& parsed) {
  if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
  JsonScanner scanner(body, max_depth);
  for (JsonScanner::Member member; scanner.next(member);) take_member(member, parsed);
  parsed.model = text_of(parsed.model_bytes);
  return scanner.state();
}

// Python's parser takes JSON in UTF-16 and UTF-32 too, and some servers parse JSON whatever the Content-Type.
bool opens_like_object(std::string_view body) {
  using namespace std::string_view_literals;
  const size_t first = body.find_first_not_of(" \t\r\n\0\xFE\xFF\xEF\xBB\xBF"sv);
  return first != std::string_view::npos && body[first] == '{';
}

HttpResult<ParsedBody> scan_form(std::string_view body, std::string_view content_type) {
  const auto ambiguous = [](std::string_view why) { return refuse(400, "invalid_form", "the form {}", why); };
  if (opens_like_object(body)) return ambiguous("begins like JSON; send JSON as application/json");
  ParsedBody parsed{.is_form = true, .estimated_tokens = tokens_per_medium};
  const std::string type = lowercase(content_type);
  const size_t parameter = type.find("boundary=");
  if (!matches_pattern(type, form_type)) {
    return ambiguous("needs a Content-Type with one plain boundary");
  }
  std::string_view boundary = trim(cut(cut(content_type.substr(parameter), '=').second, ';').first);
  if (boundary.starts_with('"')) boundary = cut(boundary.substr(1), '"').first;

  const std::string delimiter = fmt::format("\r\n--{}", boundary);
  for (size_t end = body.find(delimiter); end != std::string_view::npos; end = body.find(delimiter)) {
    const std::string_view part = body.substr(0, end);
    parsed.insertion_point = body.substr(end, delimiter.size());
    body.remove_prefix(end + delimiter.size());
    const size_t head_size = part.find("\r\n\r\n");
    if (head_size == std::string_view::npos) continue;
    // Parsers differ in the quotes and spaces that they allow, so any spelling counts.
    std::string head = lowercase(part.substr(0, head_size + 1));
    std::erase_if(head, [](char c) { return std::string_view(" \t\"'\\").contains(c); });
    if (head.contains(";name*")) return ambiguous("has a field whose name is encoded");
    const auto is_named = [&](std::string_view name) {
      return head.contains(fmt::format(";name={}\r", name)) || head.contains(fmt::format(";name={};", name));
    };
    const std::string_view value = part.substr(head_size + 4);
    if (is_named("model")) {
      if (!parsed.model.empty() && parsed.model != value) return ambiguous("names two models");
      if (is_utf8(value)) parsed.model = parsed.model_bytes = value;
    }
    if (is_named("stream")) parsed.streamed = is_true(value);
    if (is_named("stream_include_usage")) parsed.stream_options = value;
  }
  return parsed;
}

}  // namespace

std::string text_of(std::string_view written) {
  if (!written.starts_with('"') || written.size() > max_name_bytes) return {};
  const std::string_view inside = written.substr(1, written.size() - 2);
  const bool is_plain = std::ranges::all_of(inside, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; });
  return is_plain ? std::string(inside) : text_at(parse_json(written).value_or(Json()));
}

bool is_true(std::string_view written) {
  if (written == "true" || written == "false" || written == "null") return written == "true";
  const std::string word = lowercase(written.starts_with('"') ? text_of(written) : shorten(written, max_name_bytes));
  return parse_number<double>(word) == 1 || matches_pattern(word, "^(t|true|y|yes|on)$");
}

void ParsedBody::fingerprint(std::string_view served_model, std::string_view salt, routing::Fingerprint& into) const {
  into.clear();
  for (const std::string_view context : {served_model, salt, tools, system}) {
    if (!context.empty()) into.add_context(context);
  }
  into.set_prompt(prompt);
}

std::string find_field(std::string_view body, std::string_view name) {
  if (body.empty()) return {};
  if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
  JsonScanner scanner(body, std::numeric_limits<size_t>::max());
  for (JsonScanner::Member member; scanner.next(member);) {
    if (text_of(member.key) != name) continue;
    return parse_number<double>(member.value) ? std::string(member.value) : text_of(member.value);
  }
  return {};
}

HttpResult<ParsedBody> scan_body(std::string_view body, std::string_view content_type, size_t max_depth) {
  if (equal_ignoring_case(trim(cut(content_type, ';').first), "multipart/form-data")) {
    return scan_form(body, content_type);
  }
  if (body.empty()) return ParsedBody{.fault = "it is empty"};
  if (body.substr(0, 4).contains('\0') && opens_like_object(body)) {
    return refuse(400, "invalid_json", "the body is JSON in UTF-16 or UTF-32; send it in UTF-8");
  }
  ParsedBody parsed;
  const JsonScanner::State state = scan_json(body, max_depth, parsed);
  if (state == JsonScanner::State::finished) return parsed;
  if (state == JsonScanner::State::malformed) return ParsedBody{.fault = "it is not a well-formed JSON object"};
  return refuse(400, "json_too_deep", "the body is nested deeper than {} levels (--max-json-depth)", max_depth);
}

}  // namespace davit::gateway
