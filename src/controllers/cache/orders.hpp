// Keeps each cache's order for the agents, and removes the orders and pins that no cache needs any more.
#pragma once

#include "controllers/cache/credentials.hpp"
#include "kube/cache.hpp"

namespace davit::controllers::cache {

class Orders {
 public:
  // No watch reports a changed credential, so they are read again after this long; sooner after a refusal.
  static constexpr Duration lifetime = 30s;
  static constexpr Duration refusal_lifetime = 3s;

  Orders(const kube::Client& client, const Options& options, const kube::Cache& pins,
         const std::function<void(const Json&)>& on_change);

  [[nodiscard]] std::vector<const kube::Cache*> watches() const;
  Result<api::Order> ensure(const api::ModelCache& cache);
  Result<> keep_only(const std::vector<api::ModelCache>& caches);

 private:
  struct Composed {
    api::ModelCache cache;
    api::Order order;
    TimePoint expires;
  };

  const kube::Client& client_;
  const Options& options_;
  // By the order's name.
  std::map<std::string, Composed> composed_;
  kube::Cache secrets_;
  const kube::Cache& pins_;
};

}  // namespace davit::controllers::cache
