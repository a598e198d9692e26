#include "gateway/body.hpp"

#include <simdjson.h>

#include "base/json.hpp"
#include "http/buffer.hpp"

namespace davit::gateway {
namespace {

namespace json = simdjson::ondemand;
using simdjson::error_code;

static_assert(http::Buffer::padding >= simdjson::SIMDJSON_PADDING);

// A parser keeps memory in proportion to the largest body it has seen.
constexpr size_t max_body_for_shared_parser = size_t{1} << 20;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// An image or a sound costs about a thousand tokens, whatever its size in base64.
constexpr size_t media_as_text_bytes = 1000 * routing::bytes_per_token;

bool is_media(std::string_view token) {
  if (token.size() <= media_as_text_bytes) return false;
  const auto is_base64 = [](unsigned char c) { return std::isalnum(c) != 0 || c == '+' || c == '/' || c == '\\'; };
  return token.starts_with("\"data:") || std::ranges::all_of(token.substr(1, 256), is_base64);
}

// Steps over a value, visiting only its brackets, so a long string costs no more than a short one.
error_code walk(json::value value, size_t depth_left, size_t& media_bytes) {
  const std::string_view token = value.raw_json_token();
  const char opening = token.front();
  if (is_media(token)) media_bytes += token.size() - media_as_text_bytes;
  if (opening != '{' && opening != '[') return simdjson::SUCCESS;
  if (depth_left == 0) return simdjson::DEPTH_ERROR;
  json::value inner;
  if (opening == '[') {
    for (auto item : value.get_array()) {
      SIMDJSON_TRY(item.get(inner));
      SIMDJSON_TRY(walk(inner, depth_left - 1, media_bytes));
    }
  } else {
    for (auto field : value.get_object()) {
      SIMDJSON_TRY(field.value().get(inner));
      SIMDJSON_TRY(walk(inner, depth_left - 1, media_bytes));
    }
  }
  return simdjson::SUCCESS;
}

std::string_view* place_for(std::string_view key, BodyFacts& facts) {
  if (key == "model") return &facts.model_bytes;
  if (key == "messages" || key == "prompt" || key == "input") return &facts.prompt;
  if (key == "tools") return &facts.tools;
  if (key == "system" || key == "instructions") return &facts.system;
  return key == "cache_salt" ? &facts.cache_salt : nullptr;
}

error_code scan_json(json::parser& parser, std::string_view body, size_t max_depth, BodyFacts& facts) {
  if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
  const size_t capacity = body.size() + http::Buffer::padding;
  // The parser checks its own limit in debug builds only, so it is set beyond what `walk` can reach.
  if (parser.capacity() < body.size() || parser.max_depth() < max_depth + 2) {
    SIMDJSON_TRY(parser.allocate(body.size(), max_depth + 2));
  }
  json::document document;
  SIMDJSON_TRY(parser.iterate(body.data(), body.size(), capacity).get(document));
  for (auto field : document.get_object()) {
    std::string_view key;
    json::value value;
    SIMDJSON_TRY(field.unescaped_key().get(key));
    SIMDJSON_TRY(field.value().get(value));
    std::string_view bytes = value.raw_json_token();
    if (bytes.empty()) return simdjson::TAPE_ERROR;
    size_t media_bytes = 0;
    if (bytes.front() == '{' || bytes.front() == '[') {
      SIMDJSON_TRY(walk(value, max_depth - 1, media_bytes));
      const char* end = nullptr;
      SIMDJSON_TRY(document.current_location().get(end));
      bytes = {bytes.data(), end};
    }
    std::string_view* place = place_for(key, facts);
    if (place != nullptr) *place = trim(bytes);
    if (place == &facts.prompt) facts.estimated_tokens = (facts.prompt.size() - media_bytes) / routing::bytes_per_token;
    if (key == "stream") facts.streamed = bytes.starts_with("true");
    if (std::string_view name; key == "model") {
      facts.model = value.get_string().get(name) == simdjson::SUCCESS ? name : "";
    }
  }
  return simdjson::SUCCESS;
}

void scan_form(std::string_view body, std::string_view content_type, BodyFacts& facts) {
  facts.is_form = true;
  const size_t parameter = lowercase(content_type).find("boundary=");
  if (parameter == std::string::npos) return;
  std::string_view boundary = trim(cut(cut(content_type.substr(parameter), '=').second, ';').first);
  if (boundary.starts_with('"')) boundary = cut(boundary.substr(1), '"').first;

  const std::string delimiter = fmt::format("\r\n--{}", boundary);
  for (size_t end = body.find(delimiter); end != std::string_view::npos; end = body.find(delimiter)) {
    const std::string_view part = body.substr(0, end);
    body.remove_prefix(end + delimiter.size());
    const size_t head_size = part.find("\r\n\r\n");
    if (head_size == std::string_view::npos) continue;
    const std::string head = lowercase(part.substr(0, head_size + 1));
    const auto is_named = [&](std::string_view name) {
      return head.contains(fmt::format(" name=\"{}\"", name)) || head.contains(fmt::format(" name={}\r", name));
    };
    const std::string_view value = part.substr(head_size + 4);
    if (is_named("model") && simdjson::validate_utf8(value)) facts.model = facts.model_bytes = value;
    if (is_named("stream")) facts.streamed = equal_ignoring_case(value, "true");
  }
}

}  // namespace

void BodyFacts::fingerprint(routing::Fingerprint& into) const {
  into.clear();
  for (const std::string_view context : {std::string_view(model), cache_salt, tools, system}) {
    if (!context.empty()) into.add_context(context);
  }
  into.set_prompt(prompt);
}

std::string BodyFacts::spell(const std::string& name) const { return is_form ? name : to_text(name); }

Verdict<BodyFacts> scan_body(std::string_view body, std::string_view content_type, size_t max_depth) {
  BodyFacts facts;
  if (equal_ignoring_case(cut(content_type, ';').first, "multipart/form-data")) {
    scan_form(body, content_type, facts);
    return facts;
  }
  if (body.empty()) return BodyFacts{.fault = "it is empty"};
  thread_local json::parser shared;
  json::parser own;
  const error_code error = scan_json(body.size() <= max_body_for_shared_parser ? shared : own, body, max_depth, facts);
  if (error == simdjson::SUCCESS) return facts;
  if (error == simdjson::DEPTH_ERROR) {
    return refuse(400, "json_too_deep", "the body is nested deeper than {} levels (--max-json-depth)", max_depth);
  }
  return BodyFacts{.fault = error == simdjson::UTF8_ERROR ? "it is not UTF-8" : "it is not a well-formed JSON object"};
}

}  // namespace davit::gateway
