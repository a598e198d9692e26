#include "gateway/peers/demand_stream.hpp"

#include "scaling/demand_report.hpp"

namespace davit::gateway {
namespace {

// A burst of held requests makes one report, and not one each.
constexpr Duration least_interval = 20ms;

class DemandReporter {
 public:
  explicit DemandReporter(RequestMetrics& metrics) : metrics_(metrics) {}

  // The first has the present, and no counts.
  std::vector<scaling::Demand> report(const RouteTable& table) {
    const std::map<ObjectKey, scaling::Invocations> totals = metrics_.invocations();
    const std::set<const Pool*> called = pools_called(totals, table);
    std::vector<scaling::Demand> pools;
    for (const Backend& backend : table.backends) {
      const Pool* pool = backend.pool.get();
      const bool is_wanted = is_first_ || table.autoscaled.contains(pool);
      if (is_wanted || called.contains(pool) || !pool->is_asleep()) {
        scaling::Demand demand = demand_on(backend.pool, backend);
        const bool has_ended_any = add_invocations(totals, demand);
        add(std::move(demand), has_ended_any, backend, table, pools);
      }
      if (backend.prefill_pool && (is_wanted || !backend.prefill_pool->is_asleep())) {
        add(demand_on(backend.prefill_pool, backend), false, backend, table, pools);
      }
    }
    std::erase_if(traffic_, [](const auto& entry) { return entry.first.expired(); });
    invocations_ = totals;
    is_first_ = false;
    return pools;
  }

 private:
  scaling::Demand demand_on(const std::shared_ptr<Pool>& pool, const Backend& backend) {
    scaling::Demand demand = pool->demand(traffic_[pool]);
    demand.ns = backend.endpoint->key.ns;
    demand.is_prefill = pool == backend.prefill_pool;
    demand.has_threshold = backend.endpoint->split && backend.endpoint->split->threshold;
    return demand;
  }

  // True if any request has ended.
  bool add_invocations(const std::map<ObjectKey, scaling::Invocations>& totals, scaling::Demand& demand) {
    bool has_ended_any = false;
    for (scaling::EndpointDemand& endpoint : demand.endpoints) {
      const auto total = totals.find({demand.ns, endpoint.name});
      if (total != totals.end()) endpoint.invocations = total->second.since(invocations_[total->first]);
      has_ended_any = has_ended_any || endpoint.invocations.count > 0;
    }
    return has_ended_any;
  }

  // Leaves out one that has nothing to tell.
  void add(scaling::Demand demand, bool has_ended_any, const Backend& backend, const RouteTable& table,
           std::vector<scaling::Demand>& pools) const {
    if (is_first_) demand.clear_counts();
    const bool has_news = demand.is_active() || has_ended_any || demand.has_stalled_replica();
    if (!has_news && !table.autoscaled.contains(backend.pool.get())) return;
    if (const auto names = table.models_of.find(backend.pool.get()); names != table.models_of.end()) {
      demand.models = names->second;
    }
    pools.push_back(std::move(demand));
  }

  // Those for which a request has ended since the last report, even one that was refused.
  std::set<const Pool*> pools_called(const std::map<ObjectKey, scaling::Invocations>& totals, const RouteTable& table) {
    std::set<const Pool*> pools;
    for (const auto& [endpoint, total] : totals) {
      const auto backend = table.by_endpoint_key.find(endpoint);
      if (backend != table.by_endpoint_key.end() && total.count != invocations_[endpoint].count) {
        pools.insert(backend->second.pool.get());
      }
    }
    return pools;
  }

  RequestMetrics& metrics_;
  bool is_first_ = true;
  // As last reported.
  std::map<std::weak_ptr<Pool>, routing::RouterStats, std::owner_less<>> traffic_;
  std::map<ObjectKey, scaling::Invocations> invocations_;
};

}  // namespace

void stream_demand(const AtomicValue<RouteTable>& routes, RequestMetrics& metrics, Notifier& held,
                   http::Responder& responder) {
  if (!routes.get()) return responder.send(503, "text/plain", "starting\n");
  responder.begin("application/x-ndjson");
  DemandReporter reporter(metrics);
  TimePoint due = Clock::now();
  for (std::uint64_t rings = 0; held.wait(rings, due);) {
    if (Clock::now() >= due) due = std::max(due + 1s, Clock::now());
    if (!responder.write(scaling::write_report(reporter.report(*routes.get())))) return;
    if (responder.caller_leaves_within(least_interval)) return;
  }
}

}  // namespace davit::gateway
