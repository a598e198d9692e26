// How much of an InstanceType there is, and how much of it no pod has taken.
#pragma once

#include "controllers/instance/hardware.hpp"

namespace davit::controllers::instance {

// All that is kept of each pod in the cluster.
struct PodUsage {
  // Whether it holds its resources.
  bool is_placed = false;
  std::string node;
  // What it has been promised.
  api::ResourceList requests;

  static PodUsage read(const Json& object);
};

struct NodeUsage {
  const api::Node& node;
  std::vector<api::ResourceList> pods;
};

// `nodes` are those that serve it.
Json render_type_status(const api::InstanceType& type, const std::vector<NodeUsage>& nodes);

}  // namespace davit::controllers::instance
