// The parts of a pod that choose its node.
#pragma once

#include "api/node_demands.hpp"
#include "controllers/endpoint/inputs.hpp"

namespace davit::controllers::endpoint {

inline constexpr std::string_view instance_type_label = "node.kubernetes.io/instance-type";
// Kubernetes has no label for this, so an administrator sets it.
inline constexpr std::string_view placement_group_label = "davit.dev/placement-group";

// By the role's nodeSelector and the placement group.
StringMap labels_required_by(const api::PdSpec& roles, api::Role role);

// On pods that are to share a zone. It outlasts a revision, so that a new replica can use the room that an old one
// frees, and changes with the placement, which may call for another zone.
inline constexpr std::string_view zone_group_label = "davit.dev/zone-group";
// Its value; empty if they need not.
std::string zone_group_of(const Inputs& inputs);

// Fields of a pod's spec: affinity, tolerations, spreading and the runtime.
Json render_placement(const Inputs& inputs);
api::NodeDemands node_demands_of(const Inputs& inputs);
// For what both roles need on their nodes.
api::NodeDemands node_demands_of_any_role(const Inputs& inputs);

}  // namespace davit::controllers::endpoint
