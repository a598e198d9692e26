// The flags that `davit keys create` and `davit keys edit` share. What is not given stays as it is.
#pragma once

#include "cli/support/limit_options.hpp"
#include "gateway/auth/api_key.hpp"
#include "kube/client.hpp"

namespace davit::cli {

struct KeyOptions {
  std::string name;
  std::string team;
  Strings namespaces;
  Strings models;
  LimitOptions limits;
  // Out of range if not given.
  int priority = INT32_MIN;
  // Empty if not given, which an empty value is not.
  Strings lifetime;

  void add_options(Command& command);
  [[nodiscard]] Result<> apply_to(gateway::ApiKey& key) const;
};

// Prints a warning for each of the key's grants that no endpoint answers to.
void warn_of_idle_grants(const gateway::ApiKey& key, const kube::Client& client);

}  // namespace davit::cli
