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

HttpResult<Backend> choose_pool(const PoolHints& hints, const RouteTable& table) {
  if (table.static_backend) return *table.static_backend;
  if (!hints.named.empty()) {
    const auto [ns, name] = cut(hints.named, '/');
    const auto found = table.by_pool_key.find({std::string(ns), std::string(name)});
    if (found != table.by_pool_key.end()) return found->second;
    return refuse(503, "pool_not_found", "there is no InferencePool {}", shorten(hints.named, 200));
  }

  std::vector<Backend> backends;
  const ObjectKey service = service_in(hints.authority);
  const auto [first, last] = table.by_picker.equal_range(service);
  for (auto entry = first; entry != last; ++entry) backends.push_back(entry->second);
  if (backends.size() == 1) return backends.front();
  if (backends.empty()) {
    // A proxy that calls a namespace's own picker must not be sent to another's pods when its pool is missing.
    backends = table.backends;
    const bool is_tenants = hints.authority.contains(".svc") && service.ns != table.own_namespace;
    if (is_tenants) {
      std::erase_if(backends, [&](const Backend& backend) { return backend.endpoint->key.ns != service.ns; });
    }
  }
  if (hints.subset) {
    std::erase_if(backends,
                  [&](const Backend& backend) { return replicas_among(*hints.subset, *backend.pool).empty(); });
  }
  if (backends.empty()) return refuse(503, "no_endpoint", "no pool has a ready endpoint that the proxy allows");
  if (backends.size() == 1 && hints.subset) return backends.front();

  if (const auto claims = table.by_model.find(hints.model); claims != table.by_model.end()) {
    const auto claim = std::ranges::find_first_of(claims->second, backends, {}, &Backend::pool, &Backend::pool);
    if (claim != claims->second.end()) return *claim;
  }
  return refuse(404, "model_not_found", "no pool serves the model \"{}\", and the proxy names none in x-davit-pool",
                shorten(hints.model, 100));
}

std::vector<std::uint64_t> replicas_among(const Strings& subset, const Pool& pool) {
  const std::set<std::string_view> allowed(subset.begin(), subset.end());
  std::vector<std::uint64_t> ids;
  for (const PoolMember& member : pool.members()) {
    for (const auto& replica : member.replicas) {
      if (allowed.contains(replica->host) || allowed.contains(replica->spec.address.host)) ids.push_back(replica->id);
    }
  }
  std::ranges::sort(ids);
  return ids;
}

}  // namespace davit::gateway::picker
