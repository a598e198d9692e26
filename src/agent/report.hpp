// What an agent says of its node's copies and space, on its LocalModelNode and as metrics.
#pragma once

#include "agent/peer_source.hpp"
#include "api/cache_messages.hpp"

namespace davit::agent {

struct Report {
  api::NodeReport details;
  // As a LocalModelNode's status has them.
  StringMap states;
};

std::string write_metrics(const Report& report, const ReceivedBytes& received);

}  // namespace davit::agent
