// Applies one engine's numbered batches of cache events to its replica, and gives up the record when one is missed.
#pragma once

#include "gateway/upstream/pool.hpp"

namespace davit::gateway {

class CacheIndexer {
 public:
  CacheIndexer(std::shared_ptr<Pool> pool, std::shared_ptr<Replica> replica)
      : pool_(std::move(pool)), replica_(std::move(replica)) {}

  // The number of the batch that is due. Earlier ones are repeats, and are ignored.
  [[nodiscard]] std::uint64_t next() const { return next_; }
  void take(std::uint64_t sequence, std::string_view payload);
  void note_malformed(std::string_view fault);
  // Forgets everything, and expects the first batch.
  void restart();

 private:
  void forget(bool is_empty);
  void warn(std::string_view what);

  std::shared_ptr<Pool> pool_;
  std::shared_ptr<Replica> replica_;
  std::uint64_t next_ = 0;
  TimePoint quiet_until_;
};

}  // namespace davit::gateway
