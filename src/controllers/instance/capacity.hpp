// How much of an InstanceType there is, and how much of it no pod has taken.
#pragma once

#include "controllers/instance/hardware.hpp"

namespace davit::controllers::instance {

// What a pod has been promised, by resource.
using Requests = std::map<std::string, double>;

Requests requests_of(const Json& pod);

struct NodeUsage {
  const Json& node;
  std::vector<Requests> pods;
};

// `nodes` are those that serve it.
Json render_type_status(const Json& type, const std::vector<NodeUsage>& nodes);

}  // namespace davit::controllers::instance
