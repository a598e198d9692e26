// Every name by which a request can reach a pool, as of one moment.
#pragma once

#include <map>
#include <optional>

#include "gateway/pool.hpp"

namespace davit::gateway {

struct Route {
  std::shared_ptr<Pool> pool;
  // For a model's name, the oldest of the endpoints that serve it.
  Endpoint endpoint;
};

struct Directory {
  // One route for each namespace that has the model, oldest first.
  std::map<std::string, std::vector<Route>, std::less<>> by_model;
  std::map<std::string, Route, std::less<>> by_endpoint_name;
  std::map<Key, Route> by_key;
  // With --backend, the one pool that takes any model's name.
  std::optional<Route> fixed;

  [[nodiscard]] std::vector<Route> pools() const;
};

Result<Directory> fixed_directory(const Strings& urls, Pool::Rules rules, api::RequestLimits limits);

}  // namespace davit::gateway
