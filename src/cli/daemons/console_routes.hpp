// Joins the console to a gateway, which knows nothing of it.
#pragma once

#include "console/console.hpp"
#include "gateway/server/gateway.hpp"

namespace davit::cli {

// Puts the console on the admin listener. It must outlive the gateway.
std::unique_ptr<console::Console> add_console_routes(const kube::Client& client, const std::string& served_namespace,
                                                     const std::string& home_ns, const gateway::GatewayState& state,
                                                     gateway::Listeners& listeners);

}  // namespace davit::cli
