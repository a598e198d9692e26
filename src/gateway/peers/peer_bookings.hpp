// All that one peer has booked in this gateway's pools and against its accounts. Destroying it gives that back.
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

  // News of a pool that is unknown here is left out. It fails once the peer takes too much memory.
  Result<> apply(PeerMessage& message);

 private:
  struct InPool {
    std::weak_ptr<Pool> pool;
    size_t bytes = 0;
  };

  void apply(PeerMessage::Pool& news, const std::shared_ptr<Pool>& pool);
  void apply(const AccountReport& report);
  // What pools know the peer by.
  [[nodiscard]] std::uint64_t number() const { return reinterpret_cast<std::uintptr_t>(this); }

  const PeerContext& context_;
  std::map<std::uint64_t, InPool> pools_;
  size_t bytes_ = 0;
  // Of those that have requests in flight.
  std::map<std::shared_ptr<Account>, Held> accounts_;
};

}  // namespace davit::gateway
