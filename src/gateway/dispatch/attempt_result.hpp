// How one attempt at a request can end, and what the caller is told when the last one fails.
#pragma once

#include "base/clock.hpp"
#include "gateway/request/local_reply.hpp"
#include "gateway/settings.hpp"
#include "gateway/upstream/slot.hpp"
#include "http/connection.hpp"

namespace davit::gateway {

enum class AttemptResult : std::uint8_t {
  // Part or all of a response reached the caller, or the caller left. The record says which.
  finished,
  // With the rest, the caller has been sent nothing.
  unreachable,
  crashed,
  // With a 5xx, with a 401 for Davit's own key, or with an error event in place of a stream's first token.
  server_error,
  stalled,
  // The engine no longer has an adapter that Davit loaded, as after a restart.
  lost_adapter,
  // A server error from a decoder that was to fetch the prompt's KV cache, and may yet read the prompt itself.
  lost_transfer,
  // With an error that the caller's protocol has its own form for, or that comes after a heartbeat's status.
  quoted_error,
  timed_out,
  out_of_sockets,
  // It could not be made, for a reason that another would meet too.
  refused,
};

struct Attempt {
  AttemptResult result = AttemptResult::finished;
  // What to tell the caller if it has failed, and is the last.
  LocalReply reply;
  // Whether the next could go differently even on the same decoder.
  bool has_other_way = false;
};

// How often a request that has had no response asks whether its replica has stalled.
inline constexpr Duration stall_poll = 500ms;

// Whether an engine had the request when the attempt failed.
bool was_delivered(AttemptResult result);
// `deliveries` is how many such attempts the request has had. It may spend one of the pool's retries.
bool may_retry(AttemptResult result, int deliveries, Pool& pool);
// For a call that has ended short of an answer. `may_be_stale` says that a reused connection has given nothing.
AttemptResult note_broken_call(http::Io cause, bool may_be_stale, Slot& slot);

// A limit on the engine's silence, with the name by which a user sets it.
struct SilenceLimit {
  Duration timeout;
  std::string_view setting;
};

SilenceLimit first_byte_limit(const Settings& settings, const api::Endpoint& endpoint, bool streamed);

struct AttemptFailure {
  AttemptResult result;
  std::string_view replica;
  // Whether the replica was named on the command line, and so has flags in place of annotations.
  bool is_static = false;
  // The engine's; zero if it gave none.
  int status = 0;
  // The start of its response, or the message of its error event.
  std::string_view message;
  std::string_view handshake_error;
  SilenceLimit limit;
};

LocalReply explain(const AttemptFailure& failure);

}  // namespace davit::gateway
