// All that one peer has booked in this gateway's pools and against its keys. Destroying it gives that back.
#pragma once

#include "gateway/peers/context.hpp"
#include "gateway/peers/peer_message.hpp"

namespace davit::gateway {

class PeerBookings {
 public:
  explicit PeerBookings(const PeerContext& context) : context_(context) {}
  PeerBookings(const PeerBookings&) = delete;
  PeerBookings& operator=(const PeerBookings&) = delete;
  ~PeerBookings();

  // News of a pool or a key that is unknown here is left out. It fails once the peer takes too much memory.
  Result<> apply(PeerMessage& message);

 private:
  struct InPool {
    std::weak_ptr<Pool> pool;
    size_t bytes = 0;
  };

  void apply(PeerMessage::Pool& news, const std::shared_ptr<Pool>& pool);
  void apply(const KeyReport& report, const std::shared_ptr<KeyUsage>& usage);
  // What pools know the peer by.
  [[nodiscard]] std::uint64_t number() const { return reinterpret_cast<std::uintptr_t>(this); }

  const PeerContext& context_;
  std::map<std::uint64_t, InPool> pools_;
  size_t bytes_ = 0;
  // The requests in flight of each key that has any.
  std::map<std::shared_ptr<KeyUsage>, std::uint32_t> keys_;
};

}  // namespace davit::gateway
