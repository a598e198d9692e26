#include "gateway/picker/stream.hpp"

namespace davit::gateway::picker {

http::Task<std::optional<ProcessingRequest>> Stream::read(Duration timeout) {
  if (!is_open()) co_return std::nullopt;
  buffer_.Clear();
  StartRead(&buffer_);
  const bool arrived = co_await await_operation(timeout);
  if (!arrived) co_return std::nullopt;
  grpc::Slice bytes;
  ProcessingRequest message;
  if (buffer_.DumpToSingleSlice(&bytes).ok() && message.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()))) {
    co_return message;
  }
  reject("the message is not a ProcessingRequest");
  co_return std::nullopt;
}

http::Task<bool> Stream::write(const ProcessingResponse& message, Duration timeout) {
  if (!is_open()) co_return false;
  const grpc::Slice bytes(message.SerializeAsString());
  buffer_ = grpc::ByteBuffer(&bytes, 1);
  StartWrite(&buffer_);
  co_return co_await await_operation(timeout);
}

void Stream::finish() { Finish(status_); }

std::string Stream::metadata(const std::string& name) const {
  const auto found = context_.client_metadata().find(name);
  return found == context_.client_metadata().end() ? "" : std::string(found->second.begin(), found->second.end());
}

std::string Stream::authority() const { return context_.host(); }

http::Task<bool> Stream::await_operation(Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  while (!outcome_ && Clock::now() < deadline) co_await timer_.sleep(deadline - Clock::now());
  if (!outcome_) {
    status_ = {grpc::StatusCode::DEADLINE_EXCEEDED, "the proxy was silent for " + format_duration(timeout)};
  }
  co_return std::exchange(outcome_, std::nullopt).value_or(false);
}

void Stream::complete(bool ok) {
  loop_.post([this, ok] {
    outcome_ = ok;
    timer_.wake();
  });
}

void Stream::OnCancel() {
  loop_.post([this] {
    cancelled_ = true;
    timer_.wake();
  });
}

void Stream::OnDone() {
  loop_.post([self = std::unique_ptr<Stream>(this)] {});
}

}  // namespace davit::gateway::picker
