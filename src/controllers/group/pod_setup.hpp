// What davit.dev/nodes-per-replica changes in an endpoint's own children. With one node, none of these does anything.
#pragma once

#include "controllers/endpoint/inputs.hpp"

namespace davit::controllers::group {

// A leader has its own IP there, and a worker whatever leads to the leader.
inline constexpr std::string_view leader_address_variable = "LWS_LEADER_ADDRESS";
// On a leader and its workers: where the ranks meet.
inline constexpr std::string_view leader_port_annotation = "davit.dev/leader-port";

// Fails, with the numbers, if the worker cannot run on that many nodes.
Result<> check_group(const endpoint::Inputs& inputs);
// Makes a finished template that of a leader. `check_group` has passed.
void prepare_leader(const endpoint::Inputs& inputs, Json& pod_template);
// NetworkPolicies only add up, so one that selects leaders must leave out their ranks' ports itself.
void close_rank_ports(const endpoint::Inputs& inputs, Json& ingress_rules);

// For a NetworkPolicy's rule. Engines transfer KV cache on ports that they pick at random.
Json ports_beside_rendezvous(std::uint16_t rendezvous_port);

}  // namespace davit::controllers::group
