// What the autoscaler sizes, and where.
#pragma once

#include "api/grants.hpp"

namespace davit::controllers::autoscale {

struct Options {
  // Empty for all namespaces.
  std::string ns;
  // Where gateways register.
  std::string own_ns;
  api::Grants grants;
  bool sizes_endpoints = true;
  bool sizes_variants = true;
  // The gateways' Deployment, which intelligentRoutingSpec.autoScalingSpec sizes within these bounds; empty if none.
  std::string gateways;
  int least_gateways = 2;
  int most_gateways = 10;
};

}  // namespace davit::controllers::autoscale
