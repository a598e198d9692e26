// Every name by which a request can reach a pool, as of one moment.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "gateway/policy.hpp"
#include "gateway/pool.hpp"

namespace davit::gateway {

struct Route {
  std::shared_ptr<Pool> pool;
  // For a model's name, the oldest of the endpoints that serve it.
  Endpoint endpoint;
  std::shared_ptr<const Policy> policy;
};

struct Directory {
  // The first has the name.
  std::map<std::string, std::vector<Route>, std::less<>> by_model;
  std::map<std::string, Route, std::less<>> by_endpoint_name;
  std::map<std::string, Route, std::less<>> by_domain;
  std::map<ObjectKey, Route> by_key;
  // InferencePools, by their own names and by those of the Services that they name as their pickers.
  std::map<ObjectKey, Route> by_pool_key;
  std::multimap<ObjectKey, Route> by_picker;
  // With --backend, the one pool that takes any model's name.
  std::optional<Route> fixed;
  // One route for each pool.
  std::vector<Route> pools;
  std::map<const Pool*, Strings> models_of;
  // InferencePools that a VariantAutoscaling may bring pods to.
  std::set<const Pool*> autoscaled;
  // Davit's own.
  std::string own_namespace;
  // An InferenceEndpointConfig as it stands now, with its status; null if there is none.
  std::function<std::shared_ptr<const Json>(const ObjectKey&)> find_object;

  // Whether the pool has this model, by its endpoints' word or its engines'.
  [[nodiscard]] bool serves(const Pool& pool, std::string_view model) const {
    const auto found = by_model.find(model);
    return found != by_model.end() &&
           std::ranges::any_of(found->second, [&](const Route& route) { return route.pool.get() == &pool; });
  }
};

}  // namespace davit::gateway
