// Leader election. A holder may write only while its last renewal is so recent that any write it begins has ended
// before another process could take over. Only each process's own clock is trusted.
#pragma once

#include <atomic>

#include "kube/client.hpp"

namespace davit::kube {

class Lease {
 public:
  Lease(const Client& client, ObjectKey key, std::string identity)
      : client_(client), key_(std::move(key)), identity_(std::move(identity)) {}

  // Waits until this process is the holder. False if `stop` came first.
  bool acquire(const std::stop_token& stop);
  // Renews until another process has taken over, or `stop` is requested.
  void keep_renewing(const std::stop_token& stop);
  // Lets a successor begin at once. Call it when this process has finished writing.
  void release();

  [[nodiscard]] bool may_write() const { return Clock::now() < writable_until_.load(); }

 private:
  // False while another holds it.
  Result<bool> claim();
  void warn_once(const Error& error);

  const Client& client_;
  ObjectKey key_;
  std::string identity_;
  // The lease as it was last read or written, and when that version was first seen.
  Json seen_;
  TimePoint seen_since_;
  std::string last_warning_;
  std::atomic<TimePoint> writable_until_;
};

}  // namespace davit::kube
