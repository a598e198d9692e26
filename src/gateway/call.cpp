#include "gateway/call.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "gateway/headers.hpp"

namespace davit::gateway {
namespace {

constexpr size_t salt_digits = 32;
constexpr size_t max_options_bytes = 4096;

// Responses and Anthropic's messages report it unasked. What an endpoint's own path takes is known only of vLLM.
bool must_ask_for_usage(const Call& call, EngineKind engine) {
  if (!call.body.streamed || engine == EngineKind::llama_cpp) return false;
  if (call.path.ends_with("/completions")) return !call.body.is_form;
  return engine == EngineKind::vllm &&
         (call.body.is_form ? call.path.starts_with("/v1/audio/") : call.path == "/invocations");
}

void ask_for_usage(const Call& call, EngineKind engine, Edits& edits) {
  const std::string_view given = call.body.stream_options;
  if (call.body.is_form) {
    if (is_true(given)) return;
    edits.answer.hides_final_usage = edits.answer.hides_running_usage = true;
    return edits.body.set("stream_include_usage", given, "true");
  }
  Json options = given.empty() || given.size() > max_options_bytes ? Json() : parse_json(given).value_or(Json());
  if (!options.is_object()) options = Json::object();
  const auto asks_for = [&](std::string_view option) { return is_true(to_text(member(options, option))); };
  // Only with usage in every event is a key charged the engine's own count for a stream that it leaves.
  const bool needs_running = engine == EngineKind::vllm && call.caller != nullptr && !call.body.is_batch;
  edits.answer.hides_final_usage = !asks_for("include_usage");
  edits.answer.hides_running_usage =
      edits.answer.hides_final_usage || (needs_running && !asks_for("continuous_usage_stats"));
  if (!edits.answer.hides_running_usage) return;
  options["include_usage"] = true;
  if (needs_running) options["continuous_usage_stats"] = true;
  edits.body.set("stream_options", given, to_text(options));
}

}  // namespace

std::string team_salt(const Call& call, const api::Endpoint& endpoint) {
  if (call.caller == nullptr || call.body.is_form || endpoint.routing.shares_prefix_cache) return {};
  const std::string own = "cache_salt " + text_of(call.body.cache_salt);
  return to_hex(hmac_sha256(call.team_secret(), own)).substr(0, salt_digits);
}

std::string_view overriding_adapter(const Call& call, const Replica& replica) {
  const bool overrides = call.path == "/invocations" && replica.engine == EngineKind::vllm && !call.body.is_form;
  return overrides ? call.request.field(adapter_header) : std::string_view();
}

Edits plan_edits(const Call& call, const Slot& slot) {
  const BodyFacts& facts = call.body;
  const EngineKind engine = slot.replica()->engine;
  const std::string_view adapter = overriding_adapter(call, *slot.replica());
  Edits edits{.body = EditedBody(call.reader.body(), facts, adapter.empty() ? slot.model() : facts.model)};
  if (!adapter.empty()) edits.body.set("model", facts.model_bytes, to_text(adapter));
  if (call.path == "/invocations" && slot.is_for_adapter() && call.request.field(adapter_header).empty()) {
    edits.fields = fmt::format("{}: {}\r\n", adapter_header, slot.model());
  }
  if (must_ask_for_usage(call, engine)) ask_for_usage(call, engine, edits);
  if (takes_cache_salt(engine) && needs_model(call.path)) {
    const std::string salt = team_salt(call, *slot.endpoint());
    if (!salt.empty()) edits.body.set("cache_salt", facts.cache_salt, fmt::format(R"("{}")", salt));
  }
  if (call.stored != nullptr && !facts.previous_response_id.empty()) {
    edits.body.set("previous_response_id", facts.previous_response_id, to_text(call.stored->engine_id));
  }
  if (!call.path.starts_with(responses_path)) return edits;
  // vLLM and SGLang would store the response under it, in place of another team's.
  if (!facts.request_id.empty()) {
    edits.body.set("request_id", facts.request_id, to_text("resp_" + to_hex(random_bytes(16))));
  }
  edits.answer.id_suffix = [replica = slot.replica(), secret = call.team_secret()](std::string_view id) {
    return response_id_suffix(id, *replica, secret);
  };
  return edits;
}

}  // namespace davit::gateway
