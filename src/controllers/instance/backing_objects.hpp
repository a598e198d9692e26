// The kinds that GPUStack serves as views of Secrets, claims and StorageClasses. Here each is an object of its own,
// from which its namesake is made.
#pragma once

#include <list>

#include "controllers/instance/options.hpp"
#include "kube/simple_controller.hpp"

namespace davit::controllers::instance {

class BackingObjects {
 public:
  BackingObjects(const kube::Client& client, const Options& options);

 private:
  [[nodiscard]] Result<Duration> reconcile_public_key(const Json& key) const;
  [[nodiscard]] Result<Duration> reconcile_pull_secret(const Json& secret) const;
  [[nodiscard]] Result<Duration> reconcile_volume(const Json& volume) const;
  [[nodiscard]] Result<Duration> reconcile_volume_type(const Json& type) const;
  [[nodiscard]] Result<Json> ensure_bucket_keys(const Json& type) const;

  const kube::Client& client_;
  const Options& options_;
  std::list<kube::SimpleController<Json>> loops_;
};

}  // namespace davit::controllers::instance
