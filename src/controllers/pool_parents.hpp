// What the controller of Gateways tells that of pools, which writes it into their statuses.
#pragma once

#include <set>

#include "gateway_api/objects/reference.hpp"

namespace davit::controllers {

struct PoolParents {
  // Whether the cluster has any Gateway of Davit's.
  bool has_gateways = false;
  std::map<gateway_api::Reference, std::set<ObjectKey>> by_pool;

  bool operator==(const PoolParents&) const = default;
};

}  // namespace davit::controllers
