#include "gateway/dispatch/split_plan.hpp"

namespace davit::gateway {
namespace {

routing::SplitPolicy split_policy_of(const api::Endpoint& endpoint, api::TransferProtocol protocol) {
  routing::SplitPolicy policy{.is_required = protocol == api::TransferProtocol::sglang,
                              .first_token_target = endpoint.first_token_target,
                              .token_gap_target = endpoint.token_gap_target};
  if (endpoint.split && endpoint.split->threshold) policy.threshold = static_cast<double>(*endpoint.split->threshold);
  return policy;
}

std::optional<routing::Quote> quote_in(const std::optional<Pool::Offer>& offer) {
  return offer ? std::optional(offer->quote) : std::nullopt;
}

struct Offers {
  std::optional<Pool::Offer> decode;
  std::optional<Pool::Offer> prefill;
};

// In a rollout the best decoder may have no prefill replica yet, while another revision still has both.
Offers quote_pair(const Backend& backend, const routing::Request& request) {
  Offers best{.decode = backend.pool->quote(request)};
  if (!best.decode) return best;
  const std::uint64_t revision = best.decode->quote.revision;
  if (revision != 0) best.prefill = backend.prefill_pool->quote(as_prefill(request, revision));
  if (best.prefill) return best;

  Offers other{.prefill = backend.prefill_pool->quote(as_prefill(request, 0))};
  if (!other.prefill || other.prefill->quote.revision == 0) return best;
  routing::Request pinned = request;
  pinned.revision = other.prefill->quote.revision;
  other.decode = backend.pool->quote(pinned);
  return other.decode ? other : best;
}

}  // namespace

SplitPlan plan_split(const Backend& backend, const RoutingInput& input, const routing::Request& request) {
  if (!is_generation(input.path, input.parsed)) return {.decision = {false, "not_generation"}};
  // A router in front, which the endpoint trusts, runs an exchange of its own.
  if (!input.parsed.transfer_field.empty()) return {.decision = {false, "callers_transfer"}};

  SplitPlan plan{.is_generation = true, .fields = TransferFields::find(input.body)};
  const auto [decode, prefill] = quote_pair(backend, request);
  if (decode) {
    plan.protocol = decode->replica->spec.transfer.protocol;
    plan.revision = decode->quote.revision;
  }
  if (plan.protocol == api::TransferProtocol::vllm) {
    plan.decision.reason = why_vllm_cannot_split(input.parsed, plan.fields);
    if (!plan.decision.reason.empty()) return plan;
  }

  Pool& prefill_pool = *backend.prefill_pool;
  if (prefill) {
    plan.prefill_time = from_seconds(prefill->quote.first_token_seconds());
  } else if ((!decode || plan.revision != 0) && !prefill_pool.has_replica_for({.group = request.group})) {
    prefill_pool.wake(request.group);
  }
  const routing::SplitPolicy policy = split_policy_of(decode ? *decode->endpoint : *backend.endpoint, plan.protocol);
  plan.decision = routing::decide_split(policy, request.tokens, quote_in(decode), quote_in(prefill));
  return plan;
}

// A proxy's subset, and a stored response's replica, are decoders.
routing::Request as_prefill(routing::Request request, std::uint64_t revision) {
  request.streamed = true;
  request.revision = revision;
  request.subset = {};
  return request;
}

}  // namespace davit::gateway
