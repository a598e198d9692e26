// Subscribes to engines' cache events over ZeroMQ, and keeps each replica's record of held blocks in step with them.
#pragma once

#include <thread>

#include "gateway/pool.hpp"

namespace davit::gateway {

class CacheFeeds {
 public:
  CacheFeeds();
  CacheFeeds(const CacheFeeds&) = delete;
  CacheFeeds& operator=(const CacheFeeds&) = delete;
  ~CacheFeeds();

  // Until the replica is retired. The first call starts the thread.
  void follow(std::shared_ptr<Pool> pool, std::shared_ptr<Replica> replica);

 private:
  class Feed;

  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::vector<std::pair<std::shared_ptr<Pool>, std::shared_ptr<Replica>>> newcomers_;
  std::jthread thread_;
};

}  // namespace davit::gateway
