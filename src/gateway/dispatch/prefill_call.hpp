// One attempt to have a prefill replica read a request's prompt. None of its answer goes to the caller, unless that is
// a refusal.
#pragma once

#include "gateway/dispatch/attempt_result.hpp"
#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/request_context.hpp"
#include "gateway/upstream/slot.hpp"
#include "gateway/upstream/upstream_call.hpp"

namespace davit::gateway {

class PrefillCall {
 public:
  // `slot` has its replica. The call leaves it as soon as that has answered well.
  PrefillCall(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream, Slot& slot);

  // False if it has failed, or the caller has left.
  http::Task<bool> send(const TransferFields& fields);
  // For a request that waits for nothing else. It sends heartbeats, and ends if the caller leaves.
  http::Task<> receive();
  // For a request that a decoder has too. `on_failure` is called if it fails.
  http::Task<> receive_beside(std::function<void()> on_failure);
  // These end such a wait, at once or within a moment. Neither counts against the replica.
  void cancel();
  void stop_waiting() { is_wanted_ = false; }

  // Empty unless it has answered well.
  [[nodiscard]] const std::optional<PrefillAnswer>& answer() const { return answer_; }
  // AttemptResult::finished unless the replica has failed or refused.
  [[nodiscard]] AttemptResult result() const { return result_; }
  [[nodiscard]] Attempt failure() const;

 private:
  http::Task<> read_answer(bool is_alone);
  void take_response();
  void fail(http::Io cause);
  [[nodiscard]] SilenceLimit silence_limit() const;

  const DispatchContext& dispatch_;
  const RequestContext& context_;
  const Downstream& downstream_;
  Slot& slot_;
  const TimePoint began_ = Clock::now();
  UpstreamCall upstream_;
  UpstreamResponse response_;
  bool is_wanted_ = true;
  bool is_reading_ = false;
  AttemptResult result_ = AttemptResult::finished;
  std::optional<PrefillAnswer> answer_;
};

}  // namespace davit::gateway
