#include "gateway/protocols/kv_transfer.hpp"

#include <limits>
#include <random>

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "gateway/protocols/event_stream.hpp"
#include "gateway/request/json_scanner.hpp"
#include "http/buffer.hpp"

namespace davit::gateway {
namespace {

constexpr size_t unlimited_depth = std::numeric_limits<size_t>::max();

constexpr std::string_view keep_blocks =
    R"({"do_remote_decode":true,"do_remote_prefill":false,"remote_engine_id":null,)"
    R"("remote_block_ids":null,"remote_host":null,"remote_port":null})";

constexpr auto transfer_fields = std::to_array<std::pair<std::string_view, std::string_view TransferFields::*>>({
    {"stream", &TransferFields::stream},
    {"max_tokens", &TransferFields::max_tokens},
    {"max_completion_tokens", &TransferFields::max_completion_tokens},
    {"max_output_tokens", &TransferFields::max_output_tokens},
    {"min_tokens", &TransferFields::min_tokens},
    {"store", &TransferFields::store},
    {"echo", &TransferFields::echo},
    {"prompt_logprobs", &TransferFields::prompt_logprobs},
    {"kv_transfer_params", &TransferFields::kv_transfer_params},
    {"bootstrap_host", &TransferFields::bootstrap_host},
    {"bootstrap_port", &TransferFields::bootstrap_port},
    {"bootstrap_room", &TransferFields::bootstrap_room},
});

bool is_given(std::string_view value) { return !value.empty() && value != "null"; }

// The digits that follow `key`; empty if there are none. Inside a string the key's quotes would be escaped, so no
// model's text is taken for it.
std::string_view digits_after(std::string_view key, std::string_view text) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(std::min(text.find_first_not_of(' ', at + key.size()), text.size()));
  return text.substr(0, text.find_first_not_of("0123456789"));
}

bool ends_inside_array(std::string_view json) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < json.size(); i += json[i] == '\\' ? 2 : 1) {
    if (json[i] == '"') is_quoted = !is_quoted;
    if (!is_quoted) depth += (json[i] == '[' ? 1 : 0) - (json[i] == ']' ? 1 : 0);
  }
  return depth > 0;
}

// Calls `edit` with each object that directly follows `key`, and puts what it gives in the object's place. Those in an
// array are the model's own, as in a tool call's input.
void edit_objects(std::string& text, std::string_view key, const auto& edit) {
  for (size_t at = 0; (at = text.find(key, at)) != std::string::npos;) {
    at = std::min(text.find_first_not_of(' ', at + key.size()), text.size());
    if (at == text.size() || text[at] != '{' || ends_inside_array(std::string_view(text).substr(0, at))) continue;
    size_t end = at + 1;
    int depth = 1;
    for (; depth > 0 && end < text.size(); ++end) depth += (text[end] == '{' ? 1 : 0) - (text[end] == '}' ? 1 : 0);
    if (depth > 0) return;
    const std::string edited = edit(text.substr(at, end - at));
    text.replace(at, end - at, edited);
    at += edited.size();
  }
}

// Returns the count that was there.
std::optional<std::uint32_t> replace_count(std::string& usage, std::string_view key, const auto& change) {
  const std::string_view digits = digits_after(key, usage);
  const auto count = parse_number<std::uint32_t>(digits);
  if (count) usage.replace(digits.data() - usage.data(), digits.size(), std::to_string(change(*count)));
  return count;
}

std::string with_cached_tokens(std::string usage, std::uint64_t cached) {
  const auto to_cached = [&](std::uint64_t /*reported*/) { return cached; };
  replace_count(usage, R"("cached_tokens":)", to_cached);
  // Anthropic's input_tokens leaves out those that were cached.
  if (const auto reported = replace_count(usage, R"("cache_read_input_tokens":)", to_cached)) {
    replace_count(usage, R"("input_tokens":)",
                  [&](std::uint64_t input) { return std::max(input + *reported, cached) - cached; });
  }
  return usage;
}

}  // namespace

TransferFields TransferFields::find(std::string_view body) {
  TransferFields fields;
  // A byte order mark may come first.
  JsonScanner scanner(body.substr(std::min(body.find('{'), body.size())), unlimited_depth);
  for (JsonScanner::Member member; scanner.next(member);) {
    const std::string key = text_of(member.key);
    for (const auto& [name, place] : transfer_fields) {
      if (name == key) fields.*place = member.value;
    }
  }
  return fields;
}

bool is_generation(std::string_view path, const ParsedBody& parsed) {
  if (parsed.is_form || !parsed.fault.empty()) return false;
  return generates_text(path) || path == "/generate" || (path == "/invocations" && !parsed.prompt.empty());
}

std::string_view why_vllm_cannot_split(const ParsedBody& parsed, const TransferFields& fields) {
  // An answer names the blocks of one sequence only.
  if (parsed.is_batch || parsed.answers > 1) return "batch";
  // Only the decoder has the earlier response, and only it is asked about this one later.
  if (is_given(parsed.previous_response_id) || parsed.is_background) return "stored_response";
  // They come of reading the prompt, and are not in its cache.
  if (is_given(fields.prompt_logprobs) || is_true(fields.echo)) return "prompt_logprobs";
  // Prefill would not see the limit, and a decoder that cannot parse a request frees no blocks.
  return parsed.odd_limits != 0 ? "odd_limit" : "";
}

HttpResult<> check_sglang_can_split(const ParsedBody& parsed) {
  std::string_view field;
  // Its samples would all wait in one room, until they time out.
  if (parsed.answers > 1) field = "n above 1";
  if (is_given(parsed.previous_response_id)) field = "previous_response_id";
  if (parsed.is_background) field = "background";
  if (field.empty()) return {};
  return refuse(400, "cannot_split", "this model splits prefill from decode, and SGLang cannot do that with {}", field);
}

void Handoff::add_to(EditedBody& body) const {
  for (const Member& member : members) body.set(member.name, member.present, member.value);
}

void edit_for_prefill(api::TransferProtocol protocol, std::string_view path, const ParsedBody& parsed,
                      const TransferFields& fields, EditedBody& body) {
  const auto replace = [&](std::string_view name, std::string_view present, const char* value) {
    if (is_given(present)) body.set(name, present, value);
  };
  if (parsed.streamed) replace("stream", fields.stream, "false");
  replace("stream_options", parsed.stream_options, "null");
  const bool is_response = path == "/v1/responses";
  if (is_response) body.set("store", fields.store, "false");
  if (protocol != api::TransferProtocol::vllm) return;

  if (is_response) {
    body.set("max_output_tokens", fields.max_output_tokens, "1");
  } else {
    body.set("max_tokens", fields.max_tokens, "1");
    replace("max_completion_tokens", fields.max_completion_tokens, "1");
    replace("min_tokens", fields.min_tokens, "1");
  }
  body.set("kv_transfer_params", fields.kv_transfer_params, std::string(keep_blocks));
}

std::optional<PrefillAnswer> PrefillAnswer::read(std::string body) {
  const size_t size = body.size();
  body.append(http::Buffer::padding, ' ');
  const std::string_view text = std::string_view(body).substr(0, size);
  PrefillAnswer answer;
  JsonScanner scanner(text, unlimited_depth);
  for (JsonScanner::Member member; scanner.next(member);) {
    const bool is_object = member.value.starts_with('{') && member.value.ends_with('}');
    if (is_object && member.key == R"("kv_transfer_params")") answer.parameters = member.value;
    if (is_object && member.key == R"("usage")") read_usage(member.value, answer.tokens);
  }
  if (scanner.state() != JsonScanner::State::finished) return std::nullopt;
  if (!answer.tokens.cached) {
    // vLLM puts it here even when it has not been asked to report it.
    answer.tokens.cached =
        parse_number<std::uint32_t>(digits_after(R"("remote_prefill_cached_tokens":)", answer.parameters));
  }
  return answer;
}

// Unless it is a recent one, the decoder reports all that it has fetched as cached.
Handoff vllm_handoff(const TransferFields& fields, const PrefillAnswer& answer) {
  return {.members = {{"kv_transfer_params", fields.kv_transfer_params, answer.parameters}},
          .cached_tokens = answer.tokens.cached.value_or(0)};
}

// SGLang numbers the rooms of a batch on from this one, so it leaves a bit to spare. Its decoder reports what prefill
// had cached.
Handoff sglang_handoff(const TransferFields& fields, std::string_view prefill_host, std::uint16_t bootstrap_port) {
  thread_local std::mt19937_64 rooms(std::hash<std::string>()(random_bytes(16)));
  const std::string host =
      prefill_host.contains(':') ? concatenate({"[", prefill_host, "]"}) : std::string(prefill_host);
  return {.members = {{"bootstrap_host", fields.bootstrap_host, to_text(host)},
                      {"bootstrap_port", fields.bootstrap_port, std::to_string(bootstrap_port)},
                      {"bootstrap_room", fields.bootstrap_room, std::to_string(rooms() >> 2)}}};
}

// An engine can be told to answer to any model's name, but none streams a beam search.
std::string rejected_completion(std::string_view parameters) {
  return concatenate({R"({"model":"davit-abandoned-prefill","prompt":"-","stream":true,"use_beam_search":true,)",
                      R"("kv_transfer_params":)", parameters, "}"});
}

void hide_transfer(std::string& answer, std::uint64_t cached_tokens) {
  // Running usage, which nearly every event may have, says nothing of the cache.
  if (answer.contains(R"("cache)")) {
    edit_objects(answer, R"("usage":)",
                 [&](std::string usage) { return with_cached_tokens(std::move(usage), cached_tokens); });
  }
  edit_objects(answer, R"("kv_transfer_params":)", [](const std::string& /*parameters*/) { return "null"; });
}

}  // namespace davit::gateway
