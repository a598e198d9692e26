// One thread's open connections to engines, kept between requests.
#pragma once

#include <climits>
#include <unordered_map>
#include <vector>

#include "gateway/upstream/replica.hpp"
#include "http/http2_session.hpp"

namespace davit::gateway {

struct UpstreamConnection {
  explicit UpstreamConnection(http::EventLoop& loop) : channel(loop) {}

  http::Channel channel;
  http::Parser parser{http::Parser::Kind::response};
  TimePoint idle_since;
};

struct Http2Connection {
  explicit Http2Connection(http::EventLoop& loop);

  http::Channel channel;
  http::Http2Session session;
  http::Buffer input;
  // The session's, once the channel is connected.
  std::optional<http::Task<>> running;
};

class ConnectionPool {
 public:
  // Connections made for callers must leave the descriptors past `max_descriptor` to the rest of the process.
  explicit ConnectionPool(http::EventLoop& loop, int max_descriptor = INT_MAX)
      : loop_(loop), max_descriptor_(max_descriptor) {}

  // Not yet connected.
  [[nodiscard]] std::unique_ptr<UpstreamConnection> make() const { return std::make_unique<UpstreamConnection>(loop_); }
  [[nodiscard]] int max_descriptor() const { return max_descriptor_; }
  // Null if there is none.
  std::unique_ptr<UpstreamConnection> take(const std::shared_ptr<Replica>& replica, TimePoint now);
  void keep(const std::shared_ptr<Replica>& replica, std::unique_ptr<UpstreamConnection> upstream, TimePoint now);
  // For a replica that speaks HTTP/2. The first is null if no connection to it has room for another stream. The second
  // makes a connection, and gives `channel` its first stream.
  std::shared_ptr<http::Http2Stream> open_stream(const Replica& replica);
  http::Task<http::Io> connect_stream(std::shared_ptr<Replica> replica, http::Channel& channel, Duration timeout);
  // Closes those that are old, or whose replica is leaving.
  void sweep(TimePoint now);
  void clear();

 private:
  struct IdleList {
    // Also keeps the replica's address from being given to another while it is a key here.
    std::weak_ptr<Replica> replica;
    // Oldest first.
    std::vector<std::unique_ptr<UpstreamConnection>> upstreams;
  };
  struct Http2List {
    std::weak_ptr<Replica> replica;
    std::vector<std::unique_ptr<Http2Connection>> connections;
  };

  http::EventLoop& loop_;
  int max_descriptor_;
  std::unordered_map<const Replica*, IdleList> idle_;
  // Each closes itself when it has been idle.
  std::unordered_map<const Replica*, Http2List> multiplexed_;
};

}  // namespace davit::gateway
