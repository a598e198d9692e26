#include "gateway/dispatch/prefill_call.hpp"

#include "engines/adapters.hpp"
#include "gateway/dispatch/request_edits.hpp"
#include "gateway/dispatch/scheduling.hpp"

namespace davit::gateway {

using http::Io;
using http::Task;
using routing::HealthSignal;

PrefillCall::PrefillCall(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream,
                         Slot& slot)
    : dispatch_(dispatch),
      context_(context),
      downstream_(downstream),
      slot_(slot),
      upstream_(dispatch.connections, slot.replica(),
                context.record.split.attempts == 0 ? UpstreamCall::Connection::pooled : UpstreamCall::Connection::fresh,
                began_) {
  record_prefill_attempt(slot, context.record);
}

Task<bool> PrefillCall::send(const TransferFields& fields) {
  http::Channel& client = downstream_.client;
  if (!client.is_open()) co_return false;
  client.close_together_with(&upstream_.channel());
  Io io = Io::ok;
  if (!upstream_.is_reused()) io = co_await upstream_.connect(dispatch_.settings.connect_timeout);
  if (io == Io::ok) {
    const UpstreamRequest request = plan_prefill(context_, slot_, fields);
    co_await downstream_.loop.after_other_events();
    // An engine may answer and close without reading the whole request, so a failed write is not yet a crash.
    const Io sent = co_await upstream_.send(request, dispatch_.settings.silence_timeout);
    if (sent == Io::timed_out) fail(sent);
  } else {
    fail(io == Io::timed_out ? Io::closed : io);
    if (result_ == AttemptResult::crashed) result_ = AttemptResult::unreachable;
  }
  client.close_together_with(nullptr);
  co_return result_ == AttemptResult::finished&& client.is_open();
}

Task<> PrefillCall::receive() {
  downstream_.client.close_together_with(&upstream_.channel());
  co_await read_answer(true);
  downstream_.client.close_together_with(nullptr);
}

Task<> PrefillCall::receive_beside(std::function<void()> on_failure) {
  co_await read_answer(false);
  if (result_ != AttemptResult::finished) on_failure();
}

void PrefillCall::cancel() {
  stop_waiting();
  if (is_reading_) upstream_.channel().close();
}

Task<> PrefillCall::read_answer(bool is_alone) {
  const auto time_to_heartbeat = [&] { return is_alone ? downstream_.heartbeat.time_left() : Duration::max(); };
  const TimePoint deadline = began_ + silence_limit().timeout;
  is_reading_ = true;
  for (Result<bool> is_whole = false; is_reading_;) {
    if (time_to_heartbeat() <= 0s) co_await downstream_.heartbeat.beat();
    const Io read = co_await upstream_.receive(std::min(stall_poll, time_to_heartbeat()));
    if (read == Io::ok) is_whole = upstream_.collect(response_);
    if (read == Io::closed) is_whole = response_.status != 0 && upstream_.ends_at_close();

    const bool is_silent = read != Io::ok;
    is_reading_ = false;
    if (is_whole.value_or(false)) {
      take_response();
    } else if (!is_whole || read == Io::closed) {
      fail(Io::closed);
    } else if (is_silent && (!is_wanted_ || Clock::now() >= deadline)) {
      fail(Io::timed_out);
    } else if (is_silent && (is_alone ? slot_.has_stalled() : slot_.should_move())) {
      // A request that is alone has its decoder to turn to, if there is no other prefill replica.
      result_ = AttemptResult::stalled;
    } else {
      is_reading_ = true;
    }
  }
}

void PrefillCall::take_response() {
  const int status = response_.status;
  if (status / 100 == 2) answer_ = PrefillAnswer::read(std::move(response_.body));
  if (answer_) {
    const TimePoint now = Clock::now();
    upstream_.release(now);
    slot_.note_output();
    slot_.note_first_byte(HealthSignal::success);
    slot_.note(routing::Usage{answer_->tokens.prompt, answer_->tokens.cached, 1});
    context_.record.split.prefill_time = now - began_;
    context_.record.split.replica_time = slot_.leave();
  } else if (is_for_loaded_adapter(slot_) && engines::denies_adapter(status, response_.body, slot_.model())) {
    result_ = AttemptResult::lost_adapter;
  } else if (status / 100 == 4 && status != 401 && status != 429) {
    result_ = AttemptResult::quoted_error;
  } else {
    slot_.note(status == 429 ? HealthSignal::unknown : HealthSignal::server_error);
    result_ = AttemptResult::server_error;
  }
}

void PrefillCall::fail(Io cause) {
  if (!is_wanted_ || !downstream_.client.is_open()) return;
  result_ = note_broken_call(cause, upstream_.is_reused() && response_.status == 0, slot_);
}

Attempt PrefillCall::failure() const {
  const std::string_view message = result_ == AttemptResult::quoted_error ? response_.body : std::string_view();
  return {result_, explain({.result = result_,
                            .replica = slot_.replica()->name,
                            .status = response_.status,
                            .message = message,
                            .handshake_error = upstream_.channel().handshake_error(),
                            .limit = silence_limit()})};
}

SilenceLimit PrefillCall::silence_limit() const {
  return first_byte_limit(dispatch_.settings, *slot_.endpoint(), context_.parsed.streamed);
}

}  // namespace davit::gateway
