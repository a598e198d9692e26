#include "gateway/demand_stream.hpp"

namespace davit::gateway {
namespace {

// A burst of held requests makes one report, and not one each.
constexpr Duration least_interval = 20ms;

class Reporter {
 public:
  explicit Reporter(Shared& shared) : shared_(shared) {}

  // The first has the present, and no counts.
  std::vector<scaling::Demand> report(const Directory& directory) {
    const std::map<ObjectKey, scaling::Invocations> totals = shared_.meters.invocations();
    const std::set<const Pool*> called = pools_called(totals, directory);
    std::vector<scaling::Demand> pools;
    for (const Route& route : directory.pools) {
      const Pool* pool = route.pool.get();
      if (!is_first_ && !called.contains(pool) && !directory.autoscaled.contains(pool) && pool->is_asleep()) continue;
      scaling::Demand demand = pool->demand(traffic_[route.pool]);
      demand.ns = route.endpoint->key.ns;
      bool has_ended_any = false;
      for (scaling::EndpointDemand& endpoint : demand.endpoints) {
        const auto total = totals.find({demand.ns, endpoint.name});
        if (total != totals.end()) endpoint.invocations = total->second.since(invocations_[total->first]);
        has_ended_any = has_ended_any || endpoint.invocations.count > 0;
      }
      if (is_first_) demand.clear_counts();
      const bool has_news = demand.is_active() || has_ended_any || demand.has_stalled_replica();
      if (!has_news && !directory.autoscaled.contains(pool)) continue;
      if (const auto names = directory.models_of.find(pool); names != directory.models_of.end()) {
        demand.models = names->second;
      }
      pools.push_back(std::move(demand));
    }
    std::erase_if(traffic_, [](const auto& entry) { return entry.first.expired(); });
    invocations_ = totals;
    is_first_ = false;
    return pools;
  }

 private:
  // Those for which a request has ended since the last report, even one that was refused.
  std::set<const Pool*> pools_called(const std::map<ObjectKey, scaling::Invocations>& totals,
                                     const Directory& directory) {
    std::set<const Pool*> pools;
    for (const auto& [endpoint, total] : totals) {
      const auto route = directory.by_key.find(endpoint);
      if (route != directory.by_key.end() && total.count != invocations_[endpoint].count) {
        pools.insert(route->second.pool.get());
      }
    }
    return pools;
  }

  Shared& shared_;
  bool is_first_ = true;
  // As last reported.
  std::map<std::weak_ptr<Pool>, routing::Traffic, std::owner_less<>> traffic_;
  std::map<ObjectKey, scaling::Invocations> invocations_;
};

}  // namespace

void stream_demand(Shared& shared, const http::Incoming& request, http::Responder& responder) {
  if (!http::is_secret(http::bearer_token(request), shared.token)) {
    return responder.send(401, "text/plain", "this route is for Davit's operator\n");
  }
  if (!shared.directory.get()) return responder.send(503, "text/plain", "starting\n");
  responder.begin("application/x-ndjson");
  Reporter reporter(shared);
  TimePoint due = Clock::now();
  for (std::uint64_t rings = 0; shared.held_bell.wait(rings, due);) {
    if (Clock::now() >= due) due = std::max(due + 1s, Clock::now());
    if (!responder.write(scaling::write_report(reporter.report(*shared.directory.get())))) return;
    if (responder.caller_leaves_within(least_interval)) return;
  }
}

}  // namespace davit::gateway
