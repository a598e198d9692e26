// How the operator serves the Gateway API.
#pragma once

#include "base/object.hpp"

namespace davit::controllers::gateway {

struct Options {
  // The gateways' own Service. Each Gateway's is made beside it, selects the same pods, and goes when it does.
  ObjectKey own_service;
  bool has_pools = true;
  std::string service_type = "ClusterIP";
  std::string load_balancer_class;
  StringMap service_annotations;
};

}  // namespace davit::controllers::gateway
