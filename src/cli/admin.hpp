// What an administrator's commands need in order to reach the gateways.
#pragma once

#include "api/traffic.hpp"
#include "console/console.hpp"
#include "gateway/gateway.hpp"

namespace davit::cli {

// `space` is Davit's own. Fails if there are none.
Result<std::vector<api::GatewayAddress>> find_gateways(const kube::Client& client, const std::string& space);
Result<std::string> issue_pass(const kube::Client& client, const std::string& space, Duration lifetime);

// Puts the console on the admin listener. It must outlive the gateway.
std::unique_ptr<console::Console> add_console_routes(const kube::Client& client, const std::string& served_space,
                                                     const std::string& home_space, const gateway::Shared& shared,
                                                     gateway::Listeners& listeners);

}  // namespace davit::cli
