// What the exchange with peers uses of its gateway.
#pragma once

#include "base/atomic_value.hpp"
#include "gateway/auth/key_ring.hpp"
#include "gateway/upstream/route_table.hpp"

namespace davit::gateway {

// A stream carries at least an empty message this often, and one that is silent for the second is given up.
inline constexpr Duration peer_heartbeat_interval = 250ms;
inline constexpr Duration peer_silence_limit = 2s;
// Any more gateways are not heard, and keep their share of each limit.
inline constexpr size_t max_peers = 64;

struct PeerContext {
  const AtomicValue<RouteTable>& routes;
  const AtomicValue<KeyRing>& keys;
  Accounts& accounts;
  PeerOutbox& outbox;
  // Names this run of this gateway.
  std::string id;

  // Whether there are pools and keys for a peer's news to go to.
  [[nodiscard]] bool has_started() const { return routes.get() && keys.get(); }
};

}  // namespace davit::gateway
