#include "gateway/draft.hpp"

#include <algorithm>

namespace davit::gateway {

void Draft::add(const Route& route, Member member) {
  const auto [plan, is_new] = plans.try_emplace(route.pool.get(), route);
  if (is_new) directory.pools.push_back(route);
  plan->second.members.push_back(std::move(member));
}

void Draft::claim(const std::string& model, const Route& route, WallTime since, Standing standing) {
  claims_.push_back({model, route, {standing, since}});
}

// Only a gateway knows which models a pool's engines list, so no condition can report these conflicts.
std::set<std::string> Draft::settle() {
  std::set<std::string> conflicts;
  std::ranges::stable_sort(claims_, {}, &Claim::rank);
  for (const auto& [model, route, rank] : claims_) {
    std::vector<Route>& routes = directory.by_model[model];
    if (std::ranges::count(routes, route.pool, &Route::pool) > 0) continue;
    routes.push_back(route);
    directory.models_of[route.pool.get()].push_back(model);
    const api::Endpoint& holder = *routes.front().endpoint;
    const api::Endpoint& loser = *route.endpoint;
    if (routes.size() == 1 || (holder.model == model && loser.model == model)) continue;
    conflicts.insert(
        fmt::format("{}: the model {} was claimed earlier by {}; call this one below /namespaces/{}/{}/{}/",
                    loser.key.text(), printable(model), holder.key.text(), loser.key.ns,
                    loser.model.empty() ? "pools" : "endpoints", loser.key.name));
  }
  return conflicts;
}

}  // namespace davit::gateway
