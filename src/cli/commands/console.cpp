#include "cli/commands/commands.hpp"
#include "cli/support/admin.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

struct Console {
  ApiOptions connection;
  Duration lifetime = 12h;

  [[nodiscard]] Result<> run() const {
    const std::string ns = connection.own_namespace(TRY(connection.load()));
    return connection.with_client([&](const kube::Client& client) -> Result<> {
      const api::GatewayAddress gateway = TRY(find_gateways(client, ns)).front();
      const std::string admin_token = TRY(issue_admin_token(client, ns, lifetime));
      const std::uint16_t port = TRY(http::parse_url(gateway.admin_url)).address.port;
      if (!gateway.pod.empty()) {
        fmt::print(stderr, "First run: kubectl port-forward -n {} {} {}\n", ns, gateway.pod, port);
      }
      // A browser sends no fragment to any server.
      print_line(fmt::format("{}/#pass={}",
                             gateway.pod.empty() ? gateway.admin_url : fmt::format("http://localhost:{}", port),
                             admin_token));
      return {};
    });
  }
};

}  // namespace

void add_console(Command& davit) {
  Command command = davit.add("console", "Print a link to the web console", "xdg-open $(davit console)");
  auto& console = command.runs<Console>();
  command.option("--for", console.lifetime, "How long the link's admin token is valid");
  console.connection.add_options(command);
}

}  // namespace davit::cli
