#include "gateway/body.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "gateway/skim.hpp"

namespace davit::gateway {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
// About what an image or a sound costs, whatever its size.
constexpr size_t tokens_per_medium = 1000;
// Far longer than any name, so that a huge one is not parsed only to be refused.
constexpr size_t max_name_bytes = 4096;

// What a JSON string says; empty for any other value.
std::string text_of(std::string_view written) {
  if (!written.starts_with('"') || written.size() > max_name_bytes) return {};
  const std::string_view inside = written.substr(1, written.size() - 2);
  const bool is_plain = std::ranges::all_of(inside, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; });
  return is_plain ? std::string(inside) : text_at(parse_json(written).value_or(Json()));
}

bool is_utf8(std::string_view text) { return text_of(to_text(text)) == text; }

std::string_view* place_for(std::string_view key, BodyFacts& facts) {
  if (key == "model") return &facts.model_bytes;
  if (key == "messages" || key == "prompt" || key == "input") return &facts.prompt;
  if (key == "tools") return &facts.tools;
  if (key == "system" || key == "instructions") return &facts.system;
  return key == "cache_salt" ? &facts.cache_salt : nullptr;
}

Skimmer::State scan_json(std::string_view body, size_t max_depth, BodyFacts& facts) {
  if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
  Skimmer skimmer(body, max_depth);
  for (Skimmer::Member member; skimmer.next(member);) {
    const std::string key = text_of(member.key);
    std::string_view* place = place_for(key, facts);
    if (place != nullptr) *place = member.value;
    if (place == &facts.prompt) {
      facts.has_media = member.media > 0;
      facts.estimated_tokens =
          (member.value.size() - member.media_bytes) / routing::bytes_per_token + member.media * tokens_per_medium;
    }
    if (key == "stream") facts.streamed = member.value == "true";
  }
  facts.model = text_of(facts.model_bytes);
  return skimmer.state();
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
    if (is_named("model") && is_utf8(value)) facts.model = facts.model_bytes = value;
    if (is_named("stream")) facts.streamed = equal_ignoring_case(value, "true");
  }
}

}  // namespace

void BodyFacts::fingerprint(std::string_view served_model, routing::Fingerprint& into) const {
  into.clear();
  for (const std::string_view context : {served_model, cache_salt, tools, system}) {
    if (!context.empty()) into.add_context(context);
  }
  into.set_prompt(prompt);
}

RenamedBody::RenamedBody(std::string_view body, const BodyFacts& facts, std::string_view model) : before_(body) {
  if (model == facts.model || facts.model_bytes.empty()) return;
  before_ = {body.begin(), facts.model_bytes.begin()};
  name_ = facts.is_form ? std::string(model) : to_text(model);
  after_ = {facts.model_bytes.end(), body.end()};
}

std::string find_field(std::string_view body, std::string_view name) {
  if (body.empty()) return {};
  if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
  Skimmer skimmer(body, std::numeric_limits<size_t>::max());
  for (Skimmer::Member member; skimmer.next(member);) {
    if (text_of(member.key) != name) continue;
    return parse_number<double>(member.value) ? std::string(member.value) : text_of(member.value);
  }
  return {};
}

Verdict<BodyFacts> scan_body(std::string_view body, std::string_view content_type, size_t max_depth) {
  BodyFacts facts;
  if (equal_ignoring_case(cut(content_type, ';').first, "multipart/form-data")) {
    scan_form(body, content_type, facts);
    return facts;
  }
  if (body.empty()) return BodyFacts{.fault = "it is empty"};
  const Skimmer::State state = scan_json(body, max_depth, facts);
  if (state == Skimmer::State::finished) return facts;
  if (state == Skimmer::State::malformed) return BodyFacts{.fault = "it is not a well-formed JSON object"};
  return refuse(400, "json_too_deep", "the body is nested deeper than {} levels (--max-json-depth)", max_depth);
}

}  // namespace davit::gateway
