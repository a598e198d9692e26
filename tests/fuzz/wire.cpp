#include <cmath>

#include "base/json.hpp"
#include "engines/cache_events.hpp"
#include "engines/metrics.hpp"
#include "gateway/protocols/kv_transfer.hpp"
#include "gateway/protocols/response_editor.hpp"
#include "gateway/protocols/token_counter.hpp"
#include "gateway/request/edited_body.hpp"
#include "http/buffer.hpp"
#include "http/parser.hpp"
#include "targets.hpp"

namespace davit::fuzz {
namespace {

// A body as the gateway holds it. Quotes are the worst that could follow.
class Padded {
 public:
  explicit Padded(std::string_view body) : bytes_(body.size() + http::Buffer::padding, '"') {
    std::ranges::copy(body, bytes_.begin());
  }

  [[nodiscard]] std::string_view view() const { return {bytes_.data(), bytes_.size() - http::Buffer::padding}; }

 private:
  std::vector<char> bytes_;
};

std::string renamed(std::string_view body, const gateway::ParsedBody& parsed) {
  const gateway::EditedBody edit(body, parsed, "other");
  std::string whole;
  for (const std::string_view piece : edit.after("")) whole += piece;
  return whole;
}

// The body of the first message, if it is whole and well formed, when it arrives `step` bytes at a time.
std::optional<std::string> read_message(std::string_view input, size_t step) {
  http::Parser parser(input.starts_with("HTTP/") ? http::Parser::Kind::response : http::Parser::Kind::request);
  std::string body;
  size_t used = 0;
  for (size_t arrived = 0; arrived < input.size();) {
    arrived = std::min(arrived + step, input.size());
    if (used == 0) {
      const Result<size_t> head = parser.parse_head(input.substr(0, arrived));
      if (!head) return std::nullopt;
      used = *head;
    }
    while (used > 0 && !parser.done()) {
      const Result<http::Parser::Piece> piece = parser.parse_body(input.substr(used, arrived - used));
      if (!piece) return std::nullopt;
      if (piece->used == 0) break;
      used += piece->used;
      body += piece->data;
    }
    if (used > 0 && parser.done()) return body;
  }
  return std::nullopt;
}

}  // namespace

// A key is granted models by name, so the gateway must see the one that the engine's parser will.
void requests(std::string_view input) {
  const Padded body(input);
  const auto parsed = gateway::scan_body(body.view(), "application/json", 128);
  gateway::find_field(body.view(), "user");
  if (!parsed) return;
  routing::Fingerprint fingerprint;
  parsed->fingerprint("chat", parsed->cache_salt, fingerprint);
  // The parser that this is compared with stops at a zero byte, and an engine's does not.
  Json json = input.contains('\0') ? Json() : parse_json(input).value_or(Json());
  if (!json.is_object()) return;
  require(parsed->fault.empty() && (!at(json, "stream").is_boolean() || parsed->streamed == flag_at(json, "stream")));
  if (parsed->model.empty()) return require(text_at(json, "model").empty() || parsed->model_bytes.size() > 4096);
  require(parsed->model == text_at(json, "model"));
  json["model"] = "other";
  require(parse_json(renamed(body.view(), *parsed)).value() == json);
}

void forms(std::string_view input) {
  const auto [parameters, content] = cut(input, '\n');
  const std::string type = fmt::format("multipart/form-data;{}", parameters);
  const Padded body(content);
  const gateway::ParsedBody parsed = gateway::scan_body(body.view(), type, 128).value_or(gateway::ParsedBody());
  if (parsed.model.empty()) return;
  require(content.contains(parsed.model));
  require(renamed(body.view(), parsed).size() + parsed.model.size() == content.size() + 5);
}

void http_messages(std::string_view input) { require(read_message(input, input.size()) == read_message(input, 3)); }

void event_streams(std::string_view input) {
  gateway::TokenCounter whole;
  gateway::TokenCounter pieces;
  whole.observe(input, true);
  for (size_t at = 0; at < input.size(); at += 7) pieces.observe(input.substr(at, 7), true);
  const auto findings = [](const gateway::EventStream& events) {
    return std::tuple(events.is_at_boundary(), events.is_closed(), events.has_output(), events.output_events(),
                      events.error().has_value());
  };
  require(findings(whole.events()) == findings(pieces.events()));
  const routing::Usage usage = whole.total({}).usage;
  require(std::isfinite(usage.output_tokens) && usage.cached_tokens.value_or(0) >= 0);

  const auto edited = [&](size_t step, const gateway::ResponseEdits& edits) {
    gateway::ResponseEditor editor(edits, true);
    std::string output;
    for (size_t at = 0; at < input.size(); at += step) output += editor.add(input.substr(at, step));
    return output.append(editor.finish());
  };
  for (const gateway::ResponseEdits& edits :
       {gateway::ResponseEdits{true, true}, {.id_suffix = [](std::string_view /*id*/) { return "_x"; }}}) {
    require(edited(7, edits) == edited(input.size(), edits));
  }
}

// What a prefill replica gives must reach the decoder whole, and bring no other member into the caller's request.
void prefill_answers(std::string_view input) {
  std::string for_caller(input);
  gateway::hide_transfer(for_caller, 16);
  const std::optional<gateway::PrefillAnswer> answer = gateway::PrefillAnswer::read(std::string(input));
  if (!answer || answer->parameters.empty()) return;
  require(input.contains(answer->parameters));
  const Json request = parse_json(gateway::rejected_completion(answer->parameters)).value_or(Json());
  if (!request.is_object() || input.contains('\0')) return;
  require(request.size() == 5 && request["kv_transfer_params"] == parse_json(answer->parameters).value());
}

// One infinite or negative number would spoil every later choice and size.
void metrics_pages(std::string_view input) {
  const Result<engines::EngineMetrics> reading = engines::read_metrics(input);
  if (!reading) return;
  for (const std::optional<double> number : {reading->running, reading->waiting, reading->cache_usage,
                                             reading->cache_tokens, reading->computed_tokens, reading->progress}) {
    require(!number || (std::isfinite(*number) && *number >= 0));
  }
  require(reading->ranks >= 1);
}

void cache_events(std::string_view input) {
  for (const engines::CacheEvent& event :
       engines::decode_cache_events(input).value_or(std::vector<engines::CacheEvent>())) {
    require(event.plain_blocks <= event.blocks.size() && event.plain_blocks * event.block_size <= event.tokens.size());
  }
}

}  // namespace davit::fuzz
