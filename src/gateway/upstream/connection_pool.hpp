// One thread's open connections to engines, kept between requests.
#pragma once

#include <climits>
#include <unordered_map>
#include <vector>

#include "gateway/upstream/replica.hpp"
#include "http/channel.hpp"
#include "http/parser.hpp"

namespace davit::gateway {

struct UpstreamConnection {
  explicit UpstreamConnection(http::EventLoop& loop) : channel(loop) {}

  http::Channel channel;
  http::Parser parser{http::Parser::Kind::response};
  TimePoint idle_since;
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
  // Closes those that are old, or whose replica is leaving.
  void sweep(TimePoint now);
  void clear() { idle_.clear(); }

 private:
  struct IdleList {
    // Also keeps the replica's address from being given to another while it is a key here.
    std::weak_ptr<Replica> replica;
    // Oldest first.
    std::vector<std::unique_ptr<UpstreamConnection>> upstreams;
  };

  http::EventLoop& loop_;
  int max_descriptor_;
  std::unordered_map<const Replica*, IdleList> idle_;
};

}  // namespace davit::gateway
