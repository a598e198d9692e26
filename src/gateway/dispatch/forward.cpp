#include "gateway/dispatch/forward.hpp"

#include "base/encoding.hpp"
#include "gateway/dispatch/exchange.hpp"
#include "gateway/dispatch/picker_call.hpp"
#include "gateway/dispatch/relay.hpp"
#include "gateway/dispatch/route_match.hpp"
#include "gateway/request/headers.hpp"
#include "gateway/upstream/adapters.hpp"

namespace davit::gateway {
namespace {

using http::Task;

constexpr int max_attempts = 5;
// Over all of a request's models.
constexpr int max_deliveries = 3;
// Before trying again the replica that has just failed, for want of another.
constexpr Duration retry_pause = 100ms;

// The cache_salt that the engine will see, as far as routing depends on it.
std::string routing_salt(const RequestContext& context, const Backend& backend) {
  const bool is_by_team =
      context.caller != nullptr && routing::uses_caches(backend.policy->strategy) && backend.pool->takes_cache_salt();
  const std::string salt = is_by_team ? team_salt(context, *backend.endpoint) : "";
  return salt.empty() ? text_of(context.parsed.cache_salt) : salt;
}

// `exchange` is null for a model without roles.
Task<HttpResult<>> make_attempts(const Forwarding& forwarding, routing::Request& request, Exchange* exchange) {
  const auto& [target, has_next, dispatch, context, downstream] = forwarding;
  RequestRecord& record = context.record;
  Pool& pool = *target.backend.pool;
  int& deliveries = record.failed_deliveries;
  for (int attempts = 1;; ++attempts) {
    Slot::Timeouts timeouts = forwarding.timeouts();
    if (exchange != nullptr) exchange->prepare(request, timeouts);
    Slot slot(pool, request);
    if (slot.was_queued()) {
      const HttpResult<> waited = co_await forwarding.wait(slot, timeouts);
      if (!waited) co_return waited;
    }
    if (const HttpResult<> usable = forwarding.check(slot, pool, request.model); !usable) {
      if (exchange == nullptr || !exchange->goes_on_alone(request, usable.error())) co_return usable;
      co_await exchange->release();
      request.is_retry = true;
      continue;
    }
    if (slot.replica().get() == request.avoid) co_await downstream.client.pause(retry_pause * (attempts - 1));

    record_attempt(slot, record);
    const bool has_alternatives = slot.had_alternatives() || (attempts == 1 && target.retry_subset.size() > 1);
    const bool has_fallback = has_next || (deliveries == 0 && has_alternatives);
    Task<Attempt> running = exchange != nullptr ? exchange->attempt(slot, has_fallback)
                                                : relay_once(dispatch, context, downstream, slot, has_fallback);
    const Attempt attempt = co_await running;
    if (attempt.result == AttemptResult::finished) {
      record_release(slot, record);
      co_return HttpResult<>();
    }
    context.end_attempt(downstream.client);
    if (record.span) record.span->add_event("davit.attempt_failed", {{"error.type", attempt.reply.code}});
    if (attempt.result == AttemptResult::lost_adapter) forget_adapter(pool, *slot.replica(), request.model);
    deliveries += was_delivered(attempt.result) ? 1 : 0;
    const bool has_other_way = has_alternatives || attempt.has_other_way;
    const bool is_last = attempts >= max_attempts || (has_next && !has_other_way);
    if (is_last || !may_retry(attempt.result, deliveries, pool)) co_return std::unexpected(attempt.reply);
    target.prepare_retry(request, *record.replica);
  }
}

Task<HttpResult<>> forward_with_roles(const Forwarding& forwarding, const RoutingInput& input,
                                      routing::Request& request) {
  // A decoder's sidecar would have the prompt read a second time.
  for (const std::string_view header : {prefiller_header, prefiller_url_header}) {
    forwarding.context.request.set_field(header, "");
  }
  Exchange exchange(forwarding, input, request);
  HttpResult<> result = co_await exchange.begin();
  if (result) result = co_await make_attempts(forwarding, request, &exchange);
  co_await exchange.release();
  co_return result;
}

// `has_next` is as in Forwarding.
Task<HttpResult<>> forward_to(const Target& target, bool has_next, const DispatchContext& dispatch,
                              const RequestContext& context, const Downstream& downstream) {
  const Backend& backend = target.backend;
  const std::string salt = routing_salt(context, backend);
  const Forwarding forwarding{target, has_next, dispatch, context, downstream};
  RoutingInput input = forwarding.routing_input();
  input.salt = salt;
  HttpResult<routing::Request> request = co_await describe_request(input, backend, dispatch.connections);
  if (!request) co_return std::unexpected(request.error());
  if (context.picker != nullptr && target.fallback_model.empty()) context.picker->edit(context.request);
  if (backend.prefill_pool) co_return co_await forward_with_roles(forwarding, input, *request);
  co_return co_await make_attempts(forwarding, *request, nullptr);
}

void name_model(std::string_view model, Request& request) {
  std::erase_if(request.response_headers, [&](const auto& field) { return field.first == served_model_header; });
  request.response_headers.emplace_back(served_model_header, percent_encode(model, "/:@+"));
}

// Gives the request as the fallback is to see it.
RequestContext turn_to(const Target& fallback, const api::Endpoint& own, std::string_view reason,
                       const RequestContext& context) {
  RequestRecord& record = context.record;
  record.fallback_reason = reason;
  record.model = fallback.fallback_model;
  record.is_model_listed = true;
  record.endpoint = fallback.backend.endpoint;
  record.replica = nullptr;
  record.split = {};
  if (record.span) record.span->add_event("davit.fallback", {{"davit.model", record.model}, {"error.type", reason}});
  RequestContext turned = context;
  if (context.path == own.invocation_path && !is_inference_path(context.path)) {
    turned.path = record.endpoint->invocation_path;
  }
  return turned;
}

Task<HttpResult<>> forward_in_turn(const DispatchContext& dispatch, const RequestContext& context,
                                   const Downstream& downstream, std::span<const Target> targets) {
  const api::Endpoint& own = *targets.front().backend.endpoint;
  const std::string_view own_model = own.model.empty() ? context.record.model : own.model;
  // If all fail, the caller is told why the first that was tried did.
  HttpResult<> first_failure;
  std::string_view reason;
  bool has_had_replica = false;
  for (std::span rest = targets; !rest.empty() && context.record.failed_deliveries < max_deliveries;) {
    const Target& target = rest.front();
    const bool is_own = rest.size() == targets.size();
    rest = rest.subspan(1);
    const bool has_next = std::ranges::any_of(rest, &Target::has_replica);
    // A start is waited for only if no model can answer sooner, be that with a failure.
    if (!target.has_replica() && (has_next || has_had_replica)) {
      if (is_own || !has_next) target.wake();
      if (is_own) reason = "no_replica";
      continue;
    }
    has_had_replica = target.has_replica() || has_had_replica;
    if (!is_own) dispatch.telemetry.metrics.count_fallback(own, target.fallback_model, reason);
    const RequestContext turned = is_own ? context : turn_to(target, own, reason, context);
    name_model(is_own ? own_model : target.fallback_model, context.request);
    HttpResult<> result = co_await forward_to(target, has_next, dispatch, turned, downstream);
    if (result || !may_fall_back(result.error())) co_return result;
    reason = result.error().code;
    if (first_failure) first_failure = std::move(result);
  }
  // Each has lost its replica in turn.
  if (first_failure) co_return refuse(503, "model_unavailable", "neither the model nor a fallback has a replica");
  co_return first_failure;
}

}  // namespace

Task<HttpResult<>> forward(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream,
                           std::span<const Target> targets) {
  return targets.size() == 1 ? forward_to(targets.front(), false, dispatch, context, downstream)
                             : forward_in_turn(dispatch, context, downstream, targets);
}

}  // namespace davit::gateway
