// What an Instance's resources come to on the nodes of its type.
#pragma once

#include "api/instance.hpp"
#include "controllers/instance/hardware.hpp"

namespace davit::controllers::instance {

struct Sizing {
  // For the container.
  Json resources;
  // A NodeSelectorTerm.
  Json placement;
  // Of the nodes that will serve it. It has no group if the Instance takes no accelerator.
  Hardware hardware;
  // Says which fields the type has no use for; empty if none.
  std::string ignored;
};

// `nodes` are the type's, of which there is at least one. Fails, naming the field, for what none of them could ever
// give.
Result<Sizing> size_instance(const api::Instance& instance, const api::InstanceType& type,
                             const std::vector<api::NodePtr>& nodes, bool overcommits);

}  // namespace davit::controllers::instance
