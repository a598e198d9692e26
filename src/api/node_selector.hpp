// Kubernetes' NodeSelector, as in a pod's or a volume's node affinity.
#pragma once

#include "api/node.hpp"

namespace davit::api {

// Whether any of its nodeSelectorTerms picks the node.
bool selects_node(const Json& selector, const Node& node);

}  // namespace davit::api
