// One reconcile of one endpoint: what it asks for, and what is stored about it.
#pragma once

#include "api/endpoint_config.hpp"
#include "api/served_names.hpp"
#include "controllers/children.hpp"
#include "controllers/exposure/options.hpp"

namespace davit::controllers::exposure {

struct Context {
  const kube::Client& client;
  const Options& options;
  std::stop_token stop;
  WallTime now;
  // Empty once the endpoint is gone.
  const api::EndpointConfig& config;
  api::Exposure wanted;

  // As the steps change them, and as they stand in the Secret.
  api::ServedNames names;
  api::ServedNames saved;
  Json secret;

  [[nodiscard]] const ObjectKey& key() const { return names.endpoint; }
  [[nodiscard]] ObjectKey secret_key() const;
  [[nodiscard]] Result<> check_grant(std::string_view subject, const std::string& name) const {
    return options.grants.check(key().ns, subject, name);
  }

  Result<> load();
  // With neither certificates nor records, there is no Secret.
  Result<> save();
};

}  // namespace davit::controllers::exposure
