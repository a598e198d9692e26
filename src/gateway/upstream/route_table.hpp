// Every name by which a request can reach a back end, as of one moment.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "api/served_endpoint.hpp"
#include "gateway/upstream/gateway_routes.hpp"

namespace davit::gateway {

struct RouteTable {
  // The first has the name.
  std::map<std::string, std::vector<Backend>, std::less<>> by_model;
  std::map<std::string, Backend, std::less<>> by_endpoint_name;
  std::map<std::string, Backend, std::less<>> by_domain;
  std::map<ObjectKey, Backend> by_endpoint_key;
  // InferencePools, by their own names and by those of the Services that they name as their pickers.
  std::map<ObjectKey, Backend> by_pool_key;
  std::multimap<ObjectKey, Backend> by_picker;
  GatewayRoutes gateways;
  // With --backend, the one pool that takes any model's name.
  std::optional<Backend> static_backend;
  // One for each pool.
  std::vector<Backend> backends;
  std::map<std::uint64_t, std::shared_ptr<Pool>> pools_by_id;
  std::map<const Pool*, Strings> models_of;
  // InferencePools that a VariantAutoscaling may bring pods to.
  std::set<const Pool*> autoscaled;
  // How many gateways' pods are ready, as far as --peers tells.
  std::uint32_t gateway_pods = 1;
  // Davit's own.
  std::string own_namespace;
  // An InferenceEndpointConfig as it stands now, with its status; null if there is none.
  std::function<std::shared_ptr<const api::ServedEndpoint>(const ObjectKey&)> find_endpoint;

  // Whether the pool has this model, by its endpoints' word or its engines'.
  [[nodiscard]] bool serves(const Pool& pool, std::string_view model) const {
    const auto found = by_model.find(model);
    return found != by_model.end() &&
           std::ranges::any_of(found->second, [&](const Backend& backend) { return backend.pool.get() == &pool; });
  }
};

}  // namespace davit::gateway
