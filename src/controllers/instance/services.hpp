// Each Instance's Service and SSH host key. They are the Instance's and not its pod's, so that they outlast a stop.
#pragma once

#include "api/instance.hpp"
#include "kube/cache.hpp"

namespace davit::controllers::instance {

class Services {
 public:
  // `on_change` is told the key of each that changes, which is also its Instance's.
  Services(const kube::Client& client, bool has_nodes, const std::function<void(const ObjectKey&)>& on_change);

  // Null unless there is one of the Instance's name that is its own.
  [[nodiscard]] Json find(const api::Instance& instance) const;
  // Null if the Instance has no ports.
  [[nodiscard]] Result<Json> ensure(const api::Instance& instance) const;
  [[nodiscard]] const kube::Cache<Json>& cache() const { return cache_; }

 private:
  // Gives its public half.
  [[nodiscard]] Result<std::string> ensure_host_key(const api::Instance& instance) const;

  const kube::Client& client_;
  bool has_nodes_;
  kube::Cache<Json> cache_;
};

}  // namespace davit::controllers::instance
