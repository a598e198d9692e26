#include <cmath>
#include <deque>

#include "gateway/peers/peer_message.hpp"
#include "routing/peer_requests.hpp"
#include "targets.hpp"

namespace davit::fuzz {

// Whatever a peer sends can be written and read again. It leaves a router that still routes, and that has no load once
// the peer is forgotten.
void peer_messages(std::string_view input) {
  const TimePoint now(100h);
  std::deque<routing::Replica> replicas(2);
  replicas[1].id = 1;
  routing::Router router([](routing::ActiveRequest& /*active*/) {});
  routing::PeerRequests peers(router);
  peers.update_router({.strategy = routing::Strategy::prefix_aware}, {&replicas.front(), &replicas.back()}, now);

  const auto take = [&](gateway::PeerMessage& message) -> Result<> {
    for (gateway::PeerMessage::Pool& pool : message.pools) {
      if (pool.learned) router.adopt(*pool.learned);
      for (const routing::LearnedReplica& replica : pool.replicas) router.adopt(replica);
    }
    const std::string again = gateway::PeerMessageWriter().write(message, now);
    require(gateway::PeerMessageReader().read(again, now, [](auto& /*same*/) { return Result<>(); }).has_value());
    for (gateway::PeerMessage::Pool& pool : message.pools) peers.apply(1, pool.updates, now);
    return {};
  };
  gateway::PeerMessageReader reader;
  const size_t half = input.size() / 2;
  if (reader.read(input.substr(0, half), now, take)) std::ignore = reader.read(input.substr(half), now, take);

  const routing::Request request{.tokens = 100};
  routing::ActiveRequest own{.request = &request};
  router.enter(own, now);
  peers.forget(1, now);
  router.advance(now + 1s);
  require(own.choice.replica != nullptr && router.queue().empty());
  router.leave(own, routing::HealthSignal::unknown, std::nullopt, now + 1s);
  for (const routing::Replica& replica : replicas) {
    require(replica.load() == 0 && std::isfinite(replica.latency.seconds_per_step(1)));
  }
}

}  // namespace davit::fuzz
