// Subscribes to engines' cache events over ZeroMQ, and keeps each replica's record of held blocks in step with them.
#pragma once

#include <thread>

#include "gateway/upstream/pool.hpp"

namespace davit::gateway {

class CacheSubscriber {
 public:
  CacheSubscriber();
  CacheSubscriber(const CacheSubscriber&) = delete;
  CacheSubscriber& operator=(const CacheSubscriber&) = delete;
  ~CacheSubscriber();

  // Until the replica is retired. The first call starts the thread.
  void follow(std::shared_ptr<Pool> pool, std::shared_ptr<Replica> replica);

 private:
  class Subscription;

  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::vector<std::pair<std::shared_ptr<Pool>, std::shared_ptr<Replica>>> added_;
  std::jthread thread_;
};

}  // namespace davit::gateway
