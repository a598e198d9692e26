// Keeps each cache's download credentials in a Secret for the agents, and removes the Secrets and resolved listings
// that no cache needs any more.
#pragma once

#include "controllers/cache/credentials.hpp"
#include "kube/cache.hpp"

namespace davit::controllers::cache {

class CredentialSecrets {
 public:
  // No watch reports a changed credential, so they are read again after this long; sooner after a refusal.
  static constexpr Duration lifetime = 30s;
  static constexpr Duration refusal_lifetime = 3s;

  CredentialSecrets(const kube::Client& client, const Options& options, const kube::Cache<Json>& listings,
                    const std::function<void(const Json&)>& on_change);

  [[nodiscard]] std::vector<const kube::Informer*> informers() const;
  Result<api::DownloadCredentials> ensure(const api::ModelCache& cache);
  Result<> keep_only(const std::vector<api::ModelCache>& caches);

 private:
  struct Entry {
    api::ModelCache cache;
    api::DownloadCredentials credentials;
    TimePoint expires;
  };

  const kube::Client& client_;
  const Options& options_;
  // By the Secret's name.
  std::map<std::string, Entry> entries_;
  kube::Cache<Json> secrets_;
  const kube::Cache<Json>& listings_;
};

}  // namespace davit::controllers::cache
