#include "gateway/dispatch/exchange.hpp"

#include "gateway/dispatch/relay.hpp"
#include "gateway/upstream/adapters.hpp"

namespace davit::gateway {
namespace {

using api::TransferProtocol;
using http::Task;

constexpr int max_prefill_attempts = 3;
// A caller's refusal waits for it, and the lease frees the blocks in any case.
constexpr Duration release_timeout = 1s;

}  // namespace

Exchange::Exchange(const Forwarding& forwarding, const RoutingInput& input, const routing::Request& request)
    : forwarding_(forwarding),
      context_(forwarding.context),
      record_(context_.record.split),
      prefill_pool_(*forwarding.target.backend.prefill_pool),
      plan_(plan_split(forwarding.target.backend, input, request)),
      request_(request) {
  record_ = {.is_split = plan_.decision.is_split, .reason = plan_.decision.reason};
}

Task<HttpResult<>> Exchange::begin() {
  if (plan_.protocol == TransferProtocol::sglang) co_return check_sglang_can_split(context_.parsed);
  if (!record_.is_split) co_return HttpResult<>();
  prefill_request_ = as_prefill(request_, plan_.revision);
  for (bool has_another = true; has_another;) {
    Slot slot(prefill_pool_, prefill_request_);
    const HttpResult<> ready = co_await await_prefill_slot(slot, 0s);
    if (!ready && ready.error().status == caller_left_status) co_return ready;
    if (!ready) {
      give_up(slot.result() || !prefill_pool_.has_replica_for(prefill_request_) ? "no_prefill" : "prefill_full");
      co_return HttpResult<>();
    }

    PrefillCall call(forwarding_.dispatch, context_, forwarding_.downstream, slot);
    const bool is_sent = co_await call.send(plan_.fields);
    if (is_sent) co_await call.receive();
    if (call.answer()) {
      take_lease(*call.answer(), slot);
      co_return HttpResult<>();
    }
    if (!forwarding_.downstream.client.is_open()) {
      record_.replica_time = slot.leave();
      context_.record.tokens = {.prompt = context_.parsed.estimated_tokens, .output = 0, .is_estimated = true};
      co_return caller_left();
    }
    if (call.result() == AttemptResult::quoted_error) co_return std::unexpected(call.failure().reply);
    int& deliveries = context_.record.failed_deliveries;
    deliveries += was_delivered(call.result()) ? 1 : 0;
    has_another = note_failure(call, slot) && record_.attempts < max_prefill_attempts &&
                  may_retry(call.result(), deliveries, prefill_pool_);
  }
  give_up("prefill_failed");
  co_return HttpResult<>();
}

Task<HttpResult<>> Exchange::await_prefill_slot(Slot& slot, Duration hold_timeout) {
  if (slot.was_queued()) {
    const Slot::Timeouts timeouts{forwarding_.dispatch.settings.queue_timeout, hold_timeout};
    const HttpResult<> waited = co_await forwarding_.wait(slot, timeouts);
    if (!waited) co_return waited;
  }
  co_return forwarding_.check(slot, prefill_pool_, prefill_request_.model);
}

bool Exchange::note_failure(const PrefillCall& call, Slot& slot) {
  if (const auto& span = context_.record.span) {
    span->add_event("davit.prefill_failed", {{"error.type", call.failure().reply.code}});
  }
  if (call.result() == AttemptResult::lost_adapter) {
    forget_adapter(prefill_pool_, *slot.replica(), prefill_request_.model);
  }
  failed_ = slot.replica();
  prefill_request_.avoid = failed_.get();
  return slot.had_alternatives();
}

// A decoder that comes late is not refused. It reads whatever the blocks hold by then, so a wide margin is kept.
void Exchange::take_lease(const PrefillAnswer& answer, const Slot& slot) {
  if (answer.parameters.empty()) return give_up("no_transfer");
  const TimePoint now = Clock::now();
  const Duration lease = slot.replica()->spec.transfer.lease;
  lease_ = {.answer = answer,
            .adapter = std::string(slot.is_for_adapter() ? slot.model() : ""),
            .waits_until = now + (lease / 2),
            .usable_until = now + (lease * 3 / 4)};
}

// The time that prefill took has then given the caller nothing, and is left to count as idle.
void Exchange::give_up(std::string_view reason) {
  record_.is_split = false;
  record_.reason = reason;
  record_.replica_time = {};
}

void Exchange::prepare(routing::Request& request, Slot::Timeouts& timeouts) {
  if (has_transfer() && lease_->is_claimed) give_up("decode_failed");
  // Every SGLang decoder in a pool has a prefill replica of its revision, so any will do.
  request.revision = has_transfer() ? plan_.revision : 0;
  request.prefill = plan_.protocol == TransferProtocol::sglang ? routing::Prefill::pending : routing::Prefill::here;
  if (!has_transfer()) return;
  request.prefill = routing::Prefill::done;
  const Duration left = lease_->waits_until - Clock::now();
  is_wait_shortened_ = left < timeouts.queued;
  timeouts = {.queued = std::min(timeouts.queued, left), .held = 0s};
}

bool Exchange::goes_on_alone(const routing::Request& request, const LocalReply& refusal) {
  if (!has_transfer() || refusal.status == caller_left_status) return false;
  if (is_wait_shortened_ && refusal.code == "queue_timeout") {
    give_up("lease_ended");
  } else if (!forwarding_.target.backend.pool->has_replica_for(request)) {
    give_up("decoder_left");
  }
  return !has_transfer();
}

// A request that had to wait may be given another kind of decoder than was planned for.
Task<Attempt> Exchange::attempt(Slot& decoder, bool has_fallback) {
  if (plan_.is_generation && decoder.replica()->spec.transfer.protocol == TransferProtocol::sglang) {
    return attempt_beside_prefill(decoder, has_fallback);
  }
  if (!lease_ && record_.is_split) give_up("no_prefill");
  if (has_transfer() && Clock::now() > lease_->usable_until) give_up("lease_ended");
  if (has_transfer() && decoder.is_for_adapter() && decoder.model() != lease_->adapter) give_up("adapter_changed");
  if (has_transfer()) return attempt_after_prefill(decoder);
  return relay_once(forwarding_.dispatch, context_, forwarding_.downstream, decoder, has_fallback);
}

Task<Attempt> Exchange::attempt_after_prefill(Slot& decoder) {
  const Handoff handoff = vllm_handoff(plan_.fields, lease_->answer);
  RequestContext context = context_;
  context.handoff = &handoff;
  Relay relay(forwarding_.dispatch, context, forwarding_.downstream, decoder, true);
  const AttemptResult result = co_await relay.run();
  lease_->is_claimed = relay.has_sent();
  if (result == AttemptResult::unreachable && !decoder.had_alternatives()) give_up("decoder_left");
  Attempt attempt = relay.conclude(result);
  if (result == AttemptResult::server_error) attempt.result = AttemptResult::lost_transfer;
  attempt.has_other_way = result == AttemptResult::server_error;
  co_return attempt;
}

Task<Attempt> Exchange::attempt_beside_prefill(Slot& decoder, bool has_fallback) {
  if (const HttpResult<> possible = check_sglang_can_split(context_.parsed); !possible) {
    co_return Attempt{AttemptResult::refused, possible.error()};
  }
  record_ = {.is_split = true, .reason = "required", .attempts = record_.attempts};
  const Replica& decoding = *decoder.replica();
  prefill_request_ = as_prefill(request_, decoding.revision);
  prefill_request_.prefill = routing::Prefill::here;
  prefill_request_.is_retry = record_.attempts > 0;
  prefill_request_.avoid = failed_.get();
  // An adapter that is still being loaded is waited for. A revision that has gone is not, since its decoders go too.
  const auto has_revision = [&] { return prefill_pool_.has_replica_for({.revision = decoding.revision}); };
  const bool awaits_adapter = !prefill_pool_.has_replica_for(prefill_request_) && has_revision();
  Slot slot(prefill_pool_, prefill_request_);
  const Duration hold_timeout = awaits_adapter ? forwarding_.dispatch.settings.hold_timeout : 0s;
  const HttpResult<> ready = co_await await_prefill_slot(slot, hold_timeout);
  if (!ready) {
    const bool is_final = ready.error().status == caller_left_status || has_revision();
    co_return Attempt{is_final ? AttemptResult::refused : AttemptResult::unreachable, ready.error()};
  }

  const ReplicaSpec& prefill = slot.replica()->spec;
  const Handoff handoff = sglang_handoff(plan_.fields, prefill.address.host, prefill.transfer.bootstrap_port);
  RequestContext context = context_;
  context.handoff = &handoff;
  PrefillCall call(forwarding_.dispatch, context, forwarding_.downstream, slot);
  // The decoder's answer frees the body, so prefill must have been sent all of it first.
  const bool is_sent = co_await call.send(plan_.fields);
  if (is_sent) {
    const bool has_other_prefill = context.record.failed_deliveries == 0 && slot.had_alternatives();
    Relay relay(forwarding_.dispatch, context, forwarding_.downstream, decoder, has_fallback || has_other_prefill);
    Task<> prefilling = call.receive_beside([&relay] { relay.abandon(); });
    const AttemptResult result = co_await relay.run();
    const Attempt decoded = relay.conclude(result);
    // After a whole answer, prefill's is on its way.
    call.stop_waiting();
    if (context.record.status / 100 != 2 || !context.record.error.empty()) call.cancel();
    forwarding_.downstream.client.close_together_with(nullptr);
    co_await prefilling;
    if (result == AttemptResult::finished && !call.answer()) record_.replica_time = slot.leave();
    if (result == AttemptResult::finished || call.result() == AttemptResult::finished) co_return decoded;
  }
  if (call.result() == AttemptResult::finished) co_return Attempt{AttemptResult::refused, caller_left().error()};
  Attempt failure = call.failure();
  failure.has_other_way = note_failure(call, slot);
  // The decoder has not lost it, and must not be thought to have.
  if (failure.result == AttemptResult::lost_adapter) failure.result = AttemptResult::unreachable;
  co_return failure;
}

Task<> Exchange::release() {
  if (!lease_ || std::exchange(lease_->is_claimed, true)) co_return;
  if (context_.record.status == 0 && !forwarding_.downstream.client.is_open()) {
    const Tokens& read = lease_->answer.tokens;
    context_.record.tokens = {read.prompt.value_or(context_.parsed.estimated_tokens), read.cached, 0, !read.prompt};
  }
  if (Clock::now() > lease_->usable_until) co_return;
  Pool& decoders = *forwarding_.target.backend.pool;
  const std::optional<Pool::Offer> decoder = decoders.quote({.model = request_.model, .revision = plan_.revision});
  if (!decoder) co_return;
  const std::string body = rejected_completion(lease_->answer.parameters);
  const UpstreamRequest request{.method = "POST",
                                .path = "/v1/completions",
                                .fields = json_content_field,
                                .id = context_.request.id,
                                .body = EditedBody(body)};
  UpstreamCall call(forwarding_.dispatch.connections, decoder->replica);
  std::ignore = co_await call.fetch(request, release_timeout);
}

}  // namespace davit::gateway
