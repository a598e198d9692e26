#include "gateway/discovery/route_table_builder.hpp"

#include <algorithm>

namespace davit::gateway {

void RouteTableBuilder::add(const Backend& backend, PoolMember member) {
  const auto [update, is_new] = updates.try_emplace(backend.pool.get(), backend);
  if (is_new) table.backends.push_back(backend);
  table.pools_by_id[backend.pool->id()] = backend.pool;
  update->second.members.push_back(std::move(member));
}

void RouteTableBuilder::add_prefill(const Backend& backend, PoolMember member) {
  table.pools_by_id[backend.prefill_pool->id()] = backend.prefill_pool;
  updates.at(backend.pool.get()).prefill_members.push_back(std::move(member));
}

void RouteTableBuilder::claim(const std::string& model, const Backend& backend, WallTime since, Precedence precedence) {
  claims_.push_back({model, backend, {precedence, since}});
}

// Only a gateway knows which models a pool's engines list, so no condition can report these conflicts.
std::set<std::string> RouteTableBuilder::resolve_claims() {
  std::set<std::string> conflicts;
  std::ranges::stable_sort(claims_, {}, &Claim::rank);
  for (const auto& [model, backend, rank] : claims_) {
    std::vector<Backend>& backends = table.by_model[model];
    if (std::ranges::count(backends, backend.pool, &Backend::pool) > 0) continue;
    backends.push_back(backend);
    table.models_of[backend.pool.get()].push_back(model);
    const api::Endpoint& holder = *backends.front().endpoint;
    const api::Endpoint& loser = *backend.endpoint;
    if (backends.size() == 1 || (holder.model == model && loser.model == model)) continue;
    conflicts.insert(
        fmt::format("{}: the model {} was claimed earlier by {}; call this one below /namespaces/{}/{}/{}/",
                    loser.key.text(), printable(model), holder.key.text(), loser.key.ns,
                    loser.model.empty() ? "pools" : "endpoints", loser.key.name));
  }
  return conflicts;
}

}  // namespace davit::gateway
