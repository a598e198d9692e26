#include "gateway/dispatch/attempt_result.hpp"

#include "api/engine_access.hpp"
#include "gateway/protocols/protocol.hpp"

namespace davit::gateway {
namespace {

LocalReply explain_server_error(const AttemptFailure& failure) {
  if (failure.status == 401) {
    return {502, "engine_unauthorized",
            fmt::format("the replica {} wants a key that the gateway does not have; give it with {}", failure.replica,
                        failure.is_static ? "--backend-key-file" : api::engine_key_annotation)};
  }
  if (failure.status == 503) {
    return {503, "engine_unavailable", fmt::format("the replica {} is not taking requests", failure.replica), 1};
  }
  const std::string cause =
      failure.message.empty() ? fmt::format("it answered {}", failure.status) : std::string(failure.message);
  return {502, "engine_failed", fmt::format("the replica {} failed: {}", failure.replica, cause)};
}

}  // namespace

bool was_delivered(AttemptResult result) {
  using enum AttemptResult;
  return result != unreachable && result != lost_adapter && result != refused;
}

// A request that kills engines must not go round the fleet, and one that timed out may still be running.
bool may_retry(AttemptResult result, int deliveries, Pool& pool) {
  using enum AttemptResult;
  if (result == lost_adapter || result == lost_transfer) return true;
  if (result == quoted_error || result == timed_out || result == out_of_sockets || result == refused) return false;
  return deliveries <= 1 && (result == unreachable || pool.spend_retry());
}

AttemptResult note_broken_call(http::Io cause, bool may_be_stale, Slot& slot) {
  if (cause == http::Io::exhausted) return AttemptResult::out_of_sockets;
  // An engine is within its rights to close a connection that was idle.
  if (!may_be_stale || cause != http::Io::closed) slot.note(routing::HealthSignal::unresponsive);
  return cause == http::Io::timed_out ? AttemptResult::timed_out : AttemptResult::crashed;
}

SilenceLimit first_byte_limit(const Settings& settings, const api::Endpoint& endpoint, bool streamed) {
  if (endpoint.idle_timeout) return {*endpoint.idle_timeout, "loadBalancer.idleTimeoutSeconds"};
  if (streamed) return {settings.first_byte_timeout, "--first-byte-timeout"};
  return {settings.answer_timeout, "--answer-timeout"};
}

LocalReply explain(const AttemptFailure& failure) {
  const std::string_view replica = failure.replica;
  switch (failure.result) {
    case AttemptResult::quoted_error: return {failure.status, model_error_code, std::string(failure.message)};
    case AttemptResult::server_error: return explain_server_error(failure);
    case AttemptResult::out_of_sockets: return out_of_descriptors();
    case AttemptResult::timed_out:
      return {504, "engine_timeout",
              fmt::format("the replica {} sent nothing for {} ({})", replica, format_duration(failure.limit.timeout),
                          failure.limit.setting)};
    case AttemptResult::stalled:
      return {503, "engine_stalled", fmt::format("the replica {} has requests and shows no progress", replica), 1};
    case AttemptResult::lost_adapter:
      return {503, "adapter_unavailable", fmt::format("the replica {} has lost the adapter", replica), 1};
    case AttemptResult::unreachable:
      return {502, "engine_unreachable",
              failure.handshake_error.empty()
                  ? fmt::format("cannot connect to the replica {}; check that its engine is running", replica)
                  : fmt::format("cannot connect to the replica {} over TLS: {}", replica, failure.handshake_error)};
    default: return {502, "engine_failed", fmt::format("the replica {} broke off its answer; see its log", replica)};
  }
}

}  // namespace davit::gateway
