// Knows what mounts each cache, and labels KServe's services with the cache that suits them.
#pragma once

#include "api/cache_user.hpp"
#include "controllers/cache/model_cache_index.hpp"
#include "controllers/cache/options.hpp"

namespace davit::controllers::cache {

class Users {
 public:
  Users(const kube::Client& client, const Options& options, const std::function<void()>& on_change);

  [[nodiscard]] std::vector<const kube::Informer*> informers() const;
  // Services come first.
  [[nodiscard]] std::vector<api::CacheUserPtr> of(const ObjectKey& cache) const;
  [[nodiscard]] std::vector<api::CacheUserPtr> services() const { return services_.all(); }
  [[nodiscard]] Result<> label_service(const api::CacheUser& service, const ModelCacheIndex& cache_index) const;

 private:
  const kube::Client& client_;
  kube::Caches<api::CacheUser> services_;
  kube::Caches<api::CacheUser> workloads_;
};

}  // namespace davit::controllers::cache
