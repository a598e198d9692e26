// One attempt at an exchange that the gateway passes on without reading it: ordinary HTTP, or a WebSocket. Both
// directions flow at once, and each reads no more until its last piece has been taken.
#pragma once

#include "gateway/dispatch/attempt_result.hpp"
#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/request_context.hpp"
#include "gateway/upstream/upstream_call.hpp"

namespace davit::gateway {

class Proxy {
 public:
  // The context has the body if that has been read. `slot` is null for a server that is in no pool.
  Proxy(const DispatchContext& dispatch, const RequestContext& context, const Downstream& downstream,
        const std::shared_ptr<Replica>& server, Slot* slot);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  // AttemptResult::unreachable means that another attempt is safe.
  http::Task<Attempt> run();

 private:
  enum class Framing : std::uint8_t { none, length, chunks, close, tunnel };

  http::Task<http::Io> send_head();
  http::Task<> upload();
  http::Task<http::Io> await_head();
  http::Task<std::string> make_response_head();
  http::Task<> download(std::string head);
  Result<> take_body(http::Buffer& output);
  http::Task<> tunnel(std::string head);
  http::Task<> pump(http::Channel& from, http::Buffer& input, http::Channel& to);
  // It times out only when both directions have been silent.
  http::Task<http::Io> read(http::Channel& from, http::Buffer& into);
  [[nodiscard]] Attempt fail_attempt(http::Io cause, bool was_sent);

  const Settings& settings_;
  const RequestContext& context_;
  const Downstream& downstream_;
  const Replica& server_;
  Slot* slot_;
  const bool streams_body_;
  UpstreamCall upstream_;
  Framing framing_ = Framing::none;
  TimePoint active_at_ = Clock::now();
  bool has_sent_all_ = false;
  HttpResult<> upload_result_;
  // From the caller to the server. It uses the members above.
  std::optional<http::Task<>> uploading_;
};

}  // namespace davit::gateway
