#include "gateway/upstream/routing_policy.hpp"

#include <algorithm>
#include <atomic>

#include "gateway/protocols/event_stream.hpp"
#include "gateway/request/headers.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_team_bytes = 128;

std::string_view either(std::string_view first, std::string_view second) { return first.empty() ? second : first; }

// llm-d's name for a header, or the one that it had before.
std::string_view gateway_header(const RoutingInput& input, std::string_view name, std::string_view older_name) {
  return either(input.header(name), input.header(older_name));
}

// A rule that names the model comes before any that takes all. Then the oldest object wins, and its first rule.
const api::RewriteRule* rule_for(std::string_view model, const std::vector<api::PoolPolicy>& pool_policies) {
  const api::RewriteRule* catch_all = nullptr;
  for (const api::PoolPolicy& pool_policy : pool_policies) {
    for (const api::RewriteRule& rule : pool_policy.rules) {
      if (std::ranges::find(rule.models, model) != rule.models.end()) return &rule;
      if (rule.models.empty() && catch_all == nullptr) catch_all = &rule;
    }
  }
  return catch_all;
}

// A session always draws the same target, so that a conversation does not change models halfway.
std::string_view draw_target(const api::RewriteRule& rule, std::uint64_t session) {
  static std::atomic<std::uint64_t> draws = 0;
  std::uint64_t total = 0;
  for (const auto& target : rule.targets) total += target.weight;
  std::uint64_t lot = routing::combine(session == 0 ? ++draws : session, total) % std::max<std::uint64_t>(total, 1);
  for (const auto& target : rule.targets) {
    if (lot < target.weight) return target.model;
    lot -= target.weight;
  }
  return {};
}

std::int64_t objective_priority(const RoutingInput& input, const std::vector<api::PoolPolicy>& pool_policies) {
  const std::string_view named = gateway_header(input, "x-llm-d-inference-objective", "x-gateway-inference-objective");
  std::int64_t of_model = 0;
  for (const api::PoolPolicy& pool_policy : pool_policies) {
    if (!pool_policy.objective.empty() && pool_policy.objective == named) return pool_policy.priority;
    if (!pool_policy.model.empty() && pool_policy.model == input.parsed.model) of_model = pool_policy.priority;
  }
  return of_model;
}

std::uint64_t session_of(const RoutingInput& input, const std::string& key) {
  std::string value(input.header(key.empty() ? "x-session-id" : key));
  if (value.empty() && !input.parsed.is_form) value = find_field(input.body, key.empty() ? "user" : key);
  return value.empty() ? 0 : routing::hash(value) | 1U;
}

}  // namespace

routing::Request RoutingPolicy::describe(const RoutingInput& input) const {
  const ParsedBody& parsed = input.parsed;
  // Other protocols open their streams before the prompt has been read.
  routing::Request request{.tokens = static_cast<double>(parsed.estimated_tokens),
                           .streamed = parsed.streamed && generates_text(input.path) && input.sees_first_token,
                           .model = parsed.model,
                           .group = input.group,
                           .subset = input.subset};
  const api::RewriteRule* rule = parsed.model.empty() ? nullptr : rule_for(parsed.model, pool_policies);
  if (strategy == routing::Strategy::session || rule != nullptr) request.session = session_of(input, session_key);
  if (rule != nullptr) request.model = either(draw_target(*rule, request.session), parsed.model);
  if (routing::uses_caches(strategy)) parsed.fingerprint(request.model, input.salt, request.prompt);

  request.model = either(input.model_override, request.model);

  // Any caller can name an objective, so it counts only among keys of equal priority.
  if (!pool_policies.empty()) request.priority = objective_priority(input, pool_policies);
  if (input.key != nullptr) request.priority += input.key->priority * (std::int64_t{1} << 32);
  request.team = input.key != nullptr
                     ? input.key->team
                     : gateway_header(input, "x-llm-d-inference-fairness-id", "x-gateway-inference-fairness-id")
                           .substr(0, max_team_bytes);
  return request;
}

HttpResult<> check_kv_transfer(const RoutingInput& input, const api::Endpoint& endpoint) {
  if (endpoint.routing.trusts_kv_transfer) return {};
  std::string_view field = input.parsed.transfer_field;
  // llm-d's sidecar reads these.
  for (const std::string_view header :
       {prefiller_header, prefiller_url_header, {"x-encoder-hosts-ports"}, {"x-data-parallel-host-port"}}) {
    if (!input.header(header).empty()) field = header;
  }
  if (field.empty()) return {};
  return refuse(
      400, "kv_transfer_refused",
      "{} would have the engine connect to another host; if a router in front of Davit sets it, allow it with {}",
      field, endpoint.key.name.empty() ? "--trust-kv-transfer" : api::kv_transfer_annotation);
}

}  // namespace davit::gateway
