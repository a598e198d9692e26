// What an administrator's commands need in order to reach the gateways.
#pragma once

#include "api/traffic.hpp"
#include "kube/client.hpp"

namespace davit::cli {

// `ns` is Davit's own. Fails if there are none.
Result<std::vector<api::GatewayAddress>> find_gateways(const kube::Client& client, const std::string& ns);
Result<std::string> issue_admin_token(const kube::Client& client, const std::string& ns, Duration lifetime);

}  // namespace davit::cli
