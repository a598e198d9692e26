#include "gateway/dispatch/request_edits.hpp"

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "engines/adapters.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_options_bytes = 4096;

// Responses and Anthropic's messages report it unasked. What an endpoint's own path takes is known only of vLLM.
bool must_ask_for_usage(const RequestContext& context, EngineKind engine) {
  if (!context.parsed.streamed || engine == EngineKind::llama_cpp) return false;
  if (context.path.ends_with("/completions")) return !context.parsed.is_form;
  return engine == EngineKind::vllm &&
         (context.parsed.is_form ? context.path.starts_with("/v1/audio/") : context.path == "/invocations");
}

void ask_for_usage(const RequestContext& context, EngineKind engine, Edits& edits) {
  const std::string_view given = context.parsed.stream_options;
  if (context.parsed.is_form) {
    if (is_true(given)) return;
    edits.response.hides_final_usage = edits.response.hides_running_usage = true;
    return edits.request.body.set("stream_include_usage", given, "true");
  }
  Json options = given.empty() || given.size() > max_options_bytes ? Json() : parse_json(given).value_or(Json());
  if (!options.is_object()) options = Json::object();
  const auto asks_for = [&](std::string_view option) { return is_true(to_text(member(options, option))); };
  // Only with usage in every event is a key charged the engine's own count for a stream that it leaves.
  const bool needs_running = engine == EngineKind::vllm && context.caller != nullptr && !context.parsed.is_batch;
  edits.response.hides_final_usage = !asks_for("include_usage");
  edits.response.hides_running_usage =
      edits.response.hides_final_usage || (needs_running && !asks_for("continuous_usage_stats"));
  if (!edits.response.hides_running_usage) return;
  options["include_usage"] = true;
  if (needs_running) options["continuous_usage_stats"] = true;
  edits.request.body.set("stream_options", given, to_text(options));
}

// Speech is no JSON, and must not be held until it ends.
void name_adapter(const RequestContext& context, const Slot& slot, Edits& edits) {
  const ParsedBody& parsed = context.parsed;
  if (parsed.model_bytes.empty()) {
    edits.request.body.set("model", {}, parsed.is_form ? std::string(slot.model()) : to_text(slot.model()));
  }
  if (context.path == "/v1/audio/speech") return;
  const std::string_view id = engines::adapter_in_model(slot.model());
  edits.response.engine_model = fmt::format(R"("model":{})", to_text(slot.model()));
  edits.response.callers_model = fmt::format(R"("model":{})", to_text(api::adapter_name_in(id)));
}

// What decides which KV cache a prompt has, and so must be the same on both halves of a split request.
Edits address_to(const Slot& slot, const RequestContext& context) {
  const ParsedBody& parsed = context.parsed;
  const EngineKind engine = slot.replica()->engine;
  const std::string_view adapter = overriding_adapter(context, *slot.replica());
  Edits edits{context.to_upstream(EditedBody(context.body, parsed, adapter.empty() ? slot.model() : parsed.model))};
  if (!adapter.empty()) edits.request.body.set("model", parsed.model_bytes, to_text(adapter));
  if (context.path == "/invocations" && slot.is_for_adapter() && context.request.field(adapter_header).empty()) {
    edits.request.fields = fmt::format("{}: {}\r\n", adapter_header, slot.model());
  }
  if (adapter.empty() && is_for_loaded_adapter(slot)) name_adapter(context, slot, edits);
  if (takes_cache_salt(engine) && needs_model(context.path)) {
    const std::string salt = team_salt(context, *slot.endpoint());
    if (!salt.empty()) edits.request.body.set("cache_salt", parsed.cache_salt, concatenate({"\"", salt, "\""}));
  }
  if (context.handoff != nullptr) context.handoff->add_to(edits.request.body);
  return edits;
}

}  // namespace

std::string team_salt(const RequestContext& context, const api::Endpoint& endpoint) {
  if (context.caller == nullptr || context.parsed.is_form || endpoint.routing.shares_prefix_cache) return {};
  return context.caller->cache_salt(text_of(context.parsed.cache_salt));
}

bool is_for_loaded_adapter(const Slot& slot) {
  return slot.is_for_adapter() && !api::adapter_name_in(slot.model()).empty();
}

std::string_view overriding_adapter(const RequestContext& context, const Replica& replica) {
  const bool overrides =
      context.path == "/invocations" && replica.engine == EngineKind::vllm && !context.parsed.is_form;
  return overrides ? context.request.field(adapter_header) : std::string_view();
}

UpstreamRequest plan_prefill(const RequestContext& context, const Slot& slot, const TransferFields& fields) {
  UpstreamRequest request = address_to(slot, context).request;
  edit_for_prefill(slot.replica()->spec.transfer.protocol, context.path, context.parsed, fields, request.body);
  return request;
}

Edits plan_edits(const RequestContext& context, const Slot& slot) {
  const ParsedBody& parsed = context.parsed;
  const EngineKind engine = slot.replica()->engine;
  Edits edits = address_to(slot, context);
  if (must_ask_for_usage(context, engine)) ask_for_usage(context, engine, edits);
  if (context.handoff != nullptr) edits.response.cached_tokens = context.handoff->cached_tokens;
  if (context.stored != nullptr && !parsed.previous_response_id.empty()) {
    edits.request.body.set("previous_response_id", parsed.previous_response_id, to_text(context.stored->engine_id));
  }
  if (!context.path.starts_with(responses_path)) return edits;
  // vLLM and SGLang would store the response under it, in place of another team's.
  if (!parsed.request_id.empty()) {
    edits.request.body.set("request_id", parsed.request_id, to_text("resp_" + to_hex(random_bytes(16))));
  }
  edits.response.id_suffix = [replica = slot.replica(), secret = team_secret_of(context.caller)](std::string_view id) {
    return response_id_suffix(id, *replica, secret);
  };
  return edits;
}

}  // namespace davit::gateway
