// What a pool tells others of itself.
#include <algorithm>

#include "gateway/upstream/pool.hpp"

namespace davit::gateway {

std::optional<Pool::Offer> Pool::quote(const routing::Request& request) {
  const std::scoped_lock lock(mutex_);
  const std::optional<routing::Quote> quote = router_.quote(request, Clock::now());
  if (!quote) return std::nullopt;
  Offer offer{.quote = *quote};
  for (routing::Replica* each : router_.replicas()) {
    if (each->revision != quote->revision) continue;
    auto& replica = static_cast<Replica&>(*each);
    offer.replica = replica.shared_from_this();
    offer.endpoint = replica.endpoint;
    if (!replica.health.is_ejected()) break;
  }
  return offer;
}

scaling::Demand Pool::demand(routing::RouterStats& reported) const {
  const std::scoped_lock lock(mutex_);
  // The ports of one pod are named POD:PORT.
  scaling::Demand demand = scaling::demand_on(router_, reported, [](const routing::Replica& replica) {
    return std::string(cut(static_cast<const Replica&>(replica).name, ':').first);
  });
  for (size_t i = 0; i < demand.replicas.size(); ++i) {
    demand.replicas[i].first_answer_seconds = to_seconds(static_cast<Replica*>(router_.replicas()[i])->first_answer);
  }
  for (const PoolMember& member : members_) {
    scaling::EndpointDemand& endpoint = demand.endpoints.emplace_back(member.endpoint->key.name);
    for (const auto& replica : member.replicas) endpoint.in_flight += replica->in_flight;
    if (!member.replicas.empty()) continue;
    endpoint.held =
        static_cast<double>(std::ranges::count_if(router_.queue().requests(), [&](const ActiveRequest* active) {
          return !active->is_peers && active->request->group == group_of(member.endpoint->key);
        }));
    if (endpoint.held == 0 && has_missed(group_of(member.endpoint->key))) demand.waiting += endpoint.held = 1;
  }
  if (demand.waiting == 0 && has_missed(0)) demand.waiting = 1;
  return demand;
}

std::vector<PoolMember> Pool::members() const {
  const std::scoped_lock lock(mutex_);
  return members_;
}

scaling::Activity Pool::activity() const {
  const std::scoped_lock lock(mutex_);
  return activity_;
}

size_t Pool::waiting() const {
  const std::scoped_lock lock(mutex_);
  return router_.waiting();
}

Pool::PeersLoad Pool::peers_load() const {
  const std::scoped_lock lock(mutex_);
  PeersLoad load{.waiting = router_.queue().size() - router_.waiting()};
  for (const routing::Replica* replica : router_.replicas()) load.in_flight += replica->peers_in_flight;
  return load;
}

routing::RouterStats Pool::stats() const {
  const std::scoped_lock lock(mutex_);
  return router_.stats();
}

}  // namespace davit::gateway
