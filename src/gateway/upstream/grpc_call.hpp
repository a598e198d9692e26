// A gRPC call that streams both ways, made from an event loop. Sending never waits, so a caller can read meanwhile.
#pragma once

#include "gateway/upstream/upstream_call.hpp"

namespace davit::gateway {

class GrpcCall {
 public:
  // The server must speak HTTP/2.
  GrpcCall(ConnectionPool& pool, std::shared_ptr<Replica> server) : upstream_(pool, std::move(server)) {}

  http::Task<http::Io> start(std::string_view authority, std::string_view method, Duration timeout);
  void send(std::string_view message);
  // What the server has yet to take.
  [[nodiscard]] size_t backlog() const { return outbox_.size(); }
  // The next message, which is valid until the next call.
  http::Task<Result<std::string_view>> receive(TimePoint deadline, size_t max_bytes);
  // From here on, what the server sends is thrown away.
  void stop_receiving() { discarding_.emplace(discard()); }
  // Ends this side's messages. If the server has taken them all, destroying the call then does not cancel it.
  void finish();

  [[nodiscard]] http::Channel& channel() const { return upstream_.channel(); }

 private:
  void flush();
  http::Task<> write_all();
  http::Task<> discard();
  // Empty if no whole message has arrived.
  Result<std::optional<std::string_view>> take_message(size_t max_bytes);

  UpstreamCall upstream_;
  bool has_head_ = false;
  http::Buffer inbox_;
  http::Buffer outbox_;
  // They use the members above.
  std::optional<http::Task<>> writing_;
  std::optional<http::Task<>> discarding_;
};

}  // namespace davit::gateway
