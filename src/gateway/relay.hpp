// One attempt at a request: sends it to a replica, and passes the answer to the caller as it arrives. Nothing more is
// read from the engine until the caller has taken what came before, and a caller that leaves takes the engine's
// connection down with it.
#pragma once

#include "gateway/body.hpp"
#include "gateway/capture/tape.hpp"
#include "gateway/request_reader.hpp"
#include "gateway/slot.hpp"
#include "gateway/token_count.hpp"
#include "gateway/worker.hpp"

namespace davit::gateway {

// A request that is ready to be forwarded.
struct Call {
  Worker& worker;
  http::Channel& client;
  RequestReader& reader;
  Request& request;
  Record& record;
  const BodyFacts& body;
  // The engine's path.
  std::string_view path;
  // Whether the answer says which replica gave it, and why that one.
  bool is_explained = false;
};

enum class Outcome : std::uint8_t {
  // Part or all of an answer reached the caller, or the caller left. The record says which.
  finished,
  // With the rest, the caller has been sent nothing.
  unreachable,
  crashed,
  // With a 5xx, or with an error event in place of a stream's first token.
  declined,
  stalled,
  // With an error that the caller's protocol has its own form for.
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
  http::Task<Outcome> end_early(http::Io cause);
  http::Task<http::Io> report_break(http::Io cause);
  [[nodiscard]] Result<> take_head();
  void write_head(const http::Head& head);
  [[nodiscard]] Result<std::string_view> take_body();
  void add_output(std::string_view bytes);
  [[nodiscard]] bool is_whole_at_close() const;
  [[nodiscard]] bool is_declined() const;
  [[nodiscard]] bool holds_opening() const;
  void begin_answer(TimePoint now);
  void note_output();
  Outcome fail_attempt(http::Io cause);
  void finish(std::string_view cut_short_by);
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
  // In SageMaker's protocol, each piece of a stream goes in a frame, and an error is kept in `head_` to be quoted.
  bool is_framed_ = false;
  bool is_quoted_ = false;
  bool began_ = false;
  TokenCount tokens_;
  std::uint64_t noted_events_ = 0;
  std::shared_ptr<Meters::Series> series_;
  std::unique_ptr<capture::Tape> tape_;
  TimePoint last_piece_;
};

}  // namespace davit::gateway
