// One call from a proxy, for a coroutine on an event loop. gRPC's threads only ever post to that loop.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include "gateway/protocols/ext_proc.hpp"
#include "http/task.hpp"
#include "http/wakeable_timer.hpp"

namespace davit::gateway::picker {

// It frees itself some time after `finish`, which must be the last thing done with it.
class Stream final : public grpc::ServerGenericBidiReactor {
 public:
  Stream(http::EventLoop& loop, const grpc::GenericCallbackServerContext& context)
      : loop_(loop), context_(context), timer_(loop) {}

  // Empty if the proxy has ended the call, or sent nothing in time, or nothing that can be read.
  http::Task<std::optional<ProcessingRequest>> read(Duration timeout);
  http::Task<bool> write(const ProcessingResponse& message, Duration timeout);
  // Ends early when `waker` is called or the proxy leaves.
  auto pause(Duration longest) { return timer_.sleep(longest); }
  [[nodiscard]] std::function<void()> waker() const { return timer_.waker(); }
  void finish();

  [[nodiscard]] http::EventLoop& loop() const { return loop_; }
  [[nodiscard]] bool is_open() const { return !cancelled_ && status_.ok(); }
  // The gRPC call's own, not the request's. Empty if it is absent.
  [[nodiscard]] std::string metadata(const std::string& name) const;
  [[nodiscard]] std::string authority() const;
  // Makes `finish` report a breach of the protocol.
  void reject(const std::string& why) { status_ = {grpc::StatusCode::INVALID_ARGUMENT, why}; }

 private:
  http::Task<bool> await_operation(Duration timeout);
  void complete(bool ok);

  void OnReadDone(bool ok) override { complete(ok); }
  void OnWriteDone(bool ok) override { complete(ok); }
  void OnCancel() override;
  void OnDone() override;

  http::EventLoop& loop_;
  const grpc::GenericCallbackServerContext& context_;
  http::WakeableTimer timer_;
  grpc::ByteBuffer buffer_;
  // Of the one read or write in progress; empty until it ends.
  std::optional<bool> outcome_;
  bool cancelled_ = false;
  grpc::Status status_;
};

}  // namespace davit::gateway::picker
