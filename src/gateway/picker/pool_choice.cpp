#include "gateway/picker/pool_choice.hpp"

#include <algorithm>
#include <set>

namespace davit::gateway::picker {
namespace {

// From "NAME.NAMESPACE.svc:9002", or Istio's "outbound|9002||NAME.NAMESPACE.svc.cluster.local".
ObjectKey service_in(std::string_view authority) {
  const auto [name, rest] = cut(cut(authority.substr(authority.rfind('|') + 1), ':').first, '.');
  return {std::string(cut(rest, '.').first), std::string(name)};
}

}  // namespace

Verdict<Route> choose_pool(const Clues& clues, const Directory& directory) {
  if (directory.fixed) return *directory.fixed;
  if (!clues.named.empty()) {
    const auto [ns, name] = cut(clues.named, '/');
    const auto found = directory.by_pool_key.find({std::string(ns), std::string(name)});
    if (found != directory.by_pool_key.end()) return found->second;
    return refuse(503, "pool_not_found", "there is no InferencePool {}", shorten(clues.named, 200));
  }

  std::vector<Route> routes;
  const ObjectKey service = service_in(clues.authority);
  const auto [first, last] = directory.by_picker.equal_range(service);
  for (auto entry = first; entry != last; ++entry) routes.push_back(entry->second);
  if (routes.size() == 1) return routes.front();
  if (routes.empty()) {
    // A proxy that calls a namespace's own picker must not be sent to another's pods when its pool is missing.
    routes = directory.pools;
    const bool is_tenants = clues.authority.contains(".svc") && service.ns != directory.own_namespace;
    if (is_tenants) {
      std::erase_if(routes, [&](const Route& route) { return route.endpoint->key.ns != service.ns; });
    }
  }
  if (clues.subset) {
    std::erase_if(routes, [&](const Route& route) { return replicas_among(*clues.subset, *route.pool).empty(); });
  }
  if (routes.empty()) return refuse(503, "no_endpoint", "no pool has a ready endpoint that the proxy allows");
  if (routes.size() == 1 && clues.subset) return routes.front();

  if (const auto claims = directory.by_model.find(clues.model); claims != directory.by_model.end()) {
    const auto claim = std::ranges::find_first_of(claims->second, routes, {}, &Route::pool, &Route::pool);
    if (claim != claims->second.end()) return *claim;
  }
  return refuse(404, "model_not_found", "no pool serves the model \"{}\", and the proxy names none in x-davit-pool",
                shorten(clues.model, 100));
}

std::vector<std::uint64_t> replicas_among(const Strings& subset, const Pool& pool) {
  const std::set<std::string_view> allowed(subset.begin(), subset.end());
  std::vector<std::uint64_t> ids;
  for (const Member& member : pool.members()) {
    for (const auto& replica : member.replicas) {
      if (allowed.contains(replica->host) || allowed.contains(replica->where.address.host)) ids.push_back(replica->id);
    }
  }
  std::ranges::sort(ids);
  return ids;
}

}  // namespace davit::gateway::picker
