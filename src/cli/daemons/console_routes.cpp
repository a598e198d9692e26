#include "cli/daemons/console_routes.hpp"

#include "api/traffic.hpp"

namespace davit::cli {

std::unique_ptr<console::Console> add_console_routes(const kube::Client& client, const std::string& served_namespace,
                                                     const std::string& home_ns, const gateway::GatewayState& state,
                                                     gateway::Listeners& listeners) {
  const auto check_admin_token = [&state](std::string_view token) -> Result<> {
    const auto keys = state.keys.get();
    if (!keys) return fail(Code::unavailable, "the gateway is starting");
    TRY(keys->find_by_admin_token(token));
    return {};
  };
  auto routes = std::make_unique<console::Console>(
      client,
      console::Console::Options{
          served_namespace, {home_ns, std::string(api::gateway_label)}, listeners.own_url(), check_admin_token});
  listeners.console = std::bind_front(&console::Console::handle, routes.get());
  return routes;
}

}  // namespace davit::cli
