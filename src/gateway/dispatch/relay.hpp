// One attempt at a request: sends it to a replica, and passes the response to the caller as it arrives. Nothing more is
// read from the engine until the caller has taken what came before, and a caller that leaves takes the engine's
// connection down with it.
#pragma once

#include "gateway/dispatch/attempt_result.hpp"
#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/request_edits.hpp"
#include "gateway/dispatch/response_observer.hpp"
#include "gateway/dispatch/response_writer.hpp"
#include "gateway/telemetry/capture/capture_buffer.hpp"

namespace davit::gateway {

class Relay {
 public:
  // With `has_fallback`, another replica or model will be tried, so an engine's 5xx is not passed on nor its stall
  // waited out.
  Relay(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream, Slot& slot,
        bool has_fallback);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  http::Task<AttemptResult> run();
  // Makes `run` fail with no blame on the replica, unless the caller has been sent part of the response.
  void abandon();
  // These two are for when `run` has ended.
  [[nodiscard]] Attempt conclude(AttemptResult result) const;
  [[nodiscard]] bool has_sent() const { return has_sent_; }

 private:
  enum class State : std::uint8_t {
    awaiting_head,
    // The head waits for the body's first byte, or a stream's first token, so that a failure before then can be
    // retried.
    holding,
    // The response is an error that cannot be passed on as it is. Its start is kept, to be quoted.
    quoting,
    // The caller has been sent part of the response.
    delivering,
  };

  // What the last read has come to.
  enum class Progress : std::uint8_t { incomplete, deliverable, complete, server_error, broken };

  http::Task<http::Io> send_request();
  http::Task<AttemptResult> relay_response();
  [[nodiscard]] Progress take_input(http::Io read);
  Result<> take_head();
  Result<> take_body();
  void add_output(std::string_view bytes);
  void commit();

  http::Task<AttemptResult> end_early(http::Io cause);
  http::Task<> report_break(http::Io cause);
  AttemptResult fail_attempt(http::Io cause);
  AttemptResult finish(std::string_view error);

  [[nodiscard]] LocalReply reply_for(AttemptResult result) const;
  [[nodiscard]] SilenceLimit silence_limit() const;
  [[nodiscard]] Duration time_to_heartbeat() const;
  [[nodiscard]] bool can_insert_event() const;
  [[nodiscard]] bool is_server_error() const;
  [[nodiscard]] bool is_deliverable() const;
  [[nodiscard]] bool is_whole_at_close() const;

  const DispatchContext& dispatch_;
  const RequestContext& context_;
  const Downstream& downstream_;
  Slot& slot_;
  const bool has_fallback_;
  bool has_lost_adapter_ = false;
  bool has_sent_ = false;
  bool is_abandoned_ = false;

  State state_ = State::awaiting_head;
  UpstreamCall upstream_;
  ResponseObserver response_;
  ResponseWriter writer_;
  std::string quoted_;
  ResponseEdits edits_;
  // These are null if the response needs none.
  std::unique_ptr<ResponseEditor> editor_;
  std::unique_ptr<capture::CaptureBuffer> capture_;
};

// For a relay that runs by itself.
http::Task<Attempt> relay_once(const DispatchContext& dispatch, const RequestContext& context,
                               const Downstream& downstream, Slot& slot, bool has_fallback);

}  // namespace davit::gateway
