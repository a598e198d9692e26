// One thread's open connections to engines, kept between requests.
#pragma once

#include <unordered_map>
#include <vector>

#include "gateway/replica.hpp"
#include "http/connection.hpp"
#include "http/parser.hpp"

namespace davit::gateway {

struct Upstream {
  explicit Upstream(http::EventLoop& loop) : connection(loop) {}

  http::Connection connection;
  http::Parser parser{http::Parser::Kind::response};
  TimePoint idle_since;
};

class IdleUpstreams {
 public:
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

  std::unordered_map<const Replica*, Shelf> shelves_;
};

}  // namespace davit::gateway
