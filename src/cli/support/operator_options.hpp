// The administrator's settings for a cluster, which `davit operator` acts on and `davit render` can preview.
#pragma once

#include "cli/support/grant_options.hpp"
#include "controllers/endpoint/options.hpp"

namespace davit::cli {

// For the value of `flag`, written as NAME=VALUE.
Result<std::pair<std::string, std::string>> split_pair(std::string_view text, std::string_view flag);

struct OperatorOptions {
  controllers::endpoint::Options given;
  Strings helper_variables;
  Strings instance_types;
  std::string engine_peers;
  bool no_compile_cache = false;
  bool no_network_policy = false;
  GrantOptions grants;

  // Those that shape an endpoint's children.
  void add_pod_options(Command& command);
  [[nodiscard]] Result<controllers::endpoint::Options> resolve(const std::string& own_namespace) const;
};

}  // namespace davit::cli
