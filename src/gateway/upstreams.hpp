// One thread's open connections to engines, kept between requests.
#pragma once

#include <climits>
#include <unordered_map>
#include <vector>

#include "gateway/replica.hpp"
#include "http/channel.hpp"
#include "http/parser.hpp"

namespace davit::gateway {

struct Upstream {
  // One made for a caller must leave the descriptors past `most` to the rest of the process.
  explicit Upstream(http::EventLoop& loop, int most = INT_MAX) : connection(loop), max_descriptor(most) {}

  http::Task<http::Io> connect(const Replica& replica, const http::SocketAddress& address, Duration timeout) {
    return connection.connect(address, replica.tls, timeout, max_descriptor);
  }

  http::Channel connection;
  int max_descriptor;
  http::Parser parser{http::Parser::Kind::response};
  TimePoint idle_since;
};

class IdleUpstreams {
 public:
  IdleUpstreams(http::EventLoop& loop, int max_descriptor) : loop_(loop), max_descriptor_(max_descriptor) {}

  // Not yet connected.
  [[nodiscard]] std::unique_ptr<Upstream> make() const { return std::make_unique<Upstream>(loop_, max_descriptor_); }
  // Null if there is none.
  std::unique_ptr<Upstream> take(const std::shared_ptr<Replica>& replica, TimePoint now);
  void keep(const std::shared_ptr<Replica>& replica, std::unique_ptr<Upstream> upstream, TimePoint now);
  // Closes those that are old, or whose replica is leaving.
  void sweep(TimePoint now);
  void clear() { shelves_.clear(); }

 private:
  struct Shelf {
    // Also keeps the replica's address from being given to another while it is a key here.
    std::weak_ptr<Replica> replica;
    // Oldest first.
    std::vector<std::unique_ptr<Upstream>> upstreams;
  };

  http::EventLoop& loop_;
  int max_descriptor_;
  std::unordered_map<const Replica*, Shelf> shelves_;
};

}  // namespace davit::gateway
