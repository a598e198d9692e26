// One attempt at a request: sends it to a replica, and passes the answer to the caller as it arrives. Nothing more is
// read from the engine until the caller has taken what came before, and a caller that leaves takes the engine's
// connection down with it.
#pragma once

#include "gateway/call.hpp"
#include "gateway/capture/tape.hpp"
#include "gateway/token_count.hpp"

namespace davit::gateway {

enum class Outcome : std::uint8_t {
  // Part or all of an answer reached the caller, or the caller left. The record says which.
  finished,
  // With the rest, the caller has been sent nothing.
  unreachable,
  crashed,
  // With a 5xx, with a 401 for Davit's own key, or with an error event in place of a stream's first token.
  declined,
  stalled,
  // With an error that the caller's protocol has its own form for, or that comes after a heartbeat's status.
  rejected,
  timed_out,
  out_of_sockets,
};

class Relay {
 public:
  // With `may_decline`, another replica will be tried, so an engine's 5xx is not passed on nor its stall waited out.
  Relay(const Call& call, Slot& slot, bool may_decline);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  http::Task<Outcome> run();
  // What to tell the caller if this attempt was the last.
  [[nodiscard]] Refusal explain(Outcome outcome) const;

 private:
  http::Task<http::Io> send_request();
  http::Task<Outcome> pass_answer();
  [[nodiscard]] Duration time_to_beat() const;
  http::Task<Outcome> end_early(http::Io cause);
  http::Task<http::Io> report_break(http::Io cause);
  [[nodiscard]] Result<> take_head();
  void write_head(const http::Head& head);
  [[nodiscard]] Result<std::string_view> take_body();
  void add_output(std::string_view bytes);
  void frame(std::string_view bytes);
  [[nodiscard]] bool is_whole_at_close() const;
  [[nodiscard]] bool is_declined() const;
  [[nodiscard]] bool holds_opening() const;
  void begin_answer(TimePoint now);
  void note_output();
  Outcome fail_attempt(http::Io cause);
  void finish(std::string_view cut_short_by);
  [[nodiscard]] Tokens count_tokens();
  [[nodiscard]] Duration patience() const;

  const Call& call_;
  const Settings& settings_;
  Slot& slot_;
  bool may_decline_;
  std::unique_ptr<Upstream> upstream_;
  bool reused_ = false;
  http::Buffer input_;
  http::Buffer output_;
  // The answer's head. It waits for the body's first byte, or a stream's first token, so that a failure before then can
  // still be retried.
  std::string head_;
  int status_ = 0;
  bool is_event_stream_ = false;
  bool chunked_ = false;
  // Whether the engine's length still holds, so that the body needs no copy.
  bool keeps_length_ = false;
  // In SageMaker's protocol, each piece of a stream goes in a frame.
  bool is_framed_ = false;
  // An error that cannot be passed on as it is, is kept in `head_` to be quoted.
  bool is_quoted_ = false;
  bool began_ = false;
  AnswerEdits edits_;
  // Null if the answer needs none.
  std::unique_ptr<AnswerEditor> editor_;
  TokenCount tokens_;
  std::uint64_t noted_events_ = 0;
  std::shared_ptr<Meters::Series> series_;
  std::unique_ptr<capture::Tape> tape_;
  TimePoint last_piece_;
};

}  // namespace davit::gateway
