#include "cli/support/admin.hpp"

#include "gateway/auth/admin_token.hpp"
#include "gateway/auth/key_store.hpp"

namespace davit::cli {

Result<std::vector<api::GatewayAddress>> find_gateways(const kube::Client& client, const std::string& ns) {
  std::vector<api::GatewayAddress> gateways;
  TRY(client.list(kube::secrets, {ns, std::string(api::gateway_label)},
                  [&](const Json& secret) { gateways.push_back(api::read_gateway_address(secret)); }));
  if (!gateways.empty()) return gateways;
  return fail(Code::not_found, "no gateway runs in the namespace {}", ns)
      .next_step("name the one that Davit is installed in with -n");
}

Result<std::string> issue_admin_token(const kube::Client& client, const std::string& ns, Duration lifetime) {
  return gateway::make_admin_token(TRY(gateway::KeyStore::in_secrets(client, ns)->install_secret()),
                                   WallClock::now() + lifetime);
}

}  // namespace davit::cli
