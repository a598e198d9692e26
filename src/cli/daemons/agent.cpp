#include "agent/agent.hpp"

#include "base/log.hpp"
#include "cli/daemons/daemon.hpp"
#include "cli/daemons/daemons.hpp"
#include "cli/support/api_options.hpp"

namespace davit::cli {
namespace {

struct Agent {
  ApiOptions connection;
  agent::Options options{.node = environment("NODE_NAME")};
  std::string root = options.root;
  std::string token_file;
  http::Address peer_address;
  http::Address admin_address;
  http::MetricsAccess metrics_access;

  [[nodiscard]] Result<std::optional<agent::PeerListener>> open_peer_listener() const {
    if (peer_address.host.empty() != token_file.empty()) {
      return fail(Code::misuse, "sharing with other nodes needs both --peer-listen and --peer-token-file");
    }
    if (token_file.empty()) return std::nullopt;
    TRY(agent::read_authorization(token_file));
    return TRY(agent::PeerListener::open(TRY(listen_for("--peer-listen", peer_address)), http::own_host(peer_address)));
  }

  [[nodiscard]] Result<> run() const {
    const StopSignals signals = become_daemon();
    if (options.node.empty()) return fail(Code::misuse, "name this node with --node or NODE_NAME");
    TRY(check(metrics_access));
    std::optional<agent::PeerListener> peer_listener = TRY(open_peer_listener());
    const kube::Config config = TRY(connection.load());
    const kube::Client client(config);
    agent::Options resolved = options;
    resolved.root = fs::absolute(fs::path(root) / "").lexically_normal().parent_path();
    resolved.ns = kube::home_namespace(client, connection.own_namespace(config));
    resolved.token_file = token_file;
    TRY(make_folders(resolved.root));

    const agent::Agent agent(client, resolved, std::move(peer_listener));
    const auto admin = TRY(serve_admin(admin_address, metrics_access, std::bind_front(&agent::Agent::metrics, &agent)));
    log::info("keeping the models of {} in {}", resolved.node, resolved.root.native());
    const std::jthread trimmer = return_free_memory();
    signals.wait();
    return {};
  }
};

}  // namespace

void add_agent(Command& davit) {
  Command command = davit.add("agent", "Keep a node's model caches", "davit agent --node gpu-1 --path /mnt/models");
  auto& agent = command.runs<Agent>();
  agent.connection.add_options(command);
  command.option("--node", agent.options.node, "This node's name; by default, NODE_NAME").shown_as("NAME");
  command.option("--path", agent.root, "The folder for models, as the node groups' volumes name it").shown_as("DIR");
  command.option("--admin-listen", agent.admin_address, "Where to serve /healthz, /readyz and /metrics");
  add_metrics_options(command, agent.metrics_access);
  command.option("--check-interval", agent.options.check_interval, "Between looks at files' sizes and times");
  command.option("--scrub-interval", agent.options.scrub_interval, "Between readings of every byte");
  command.heading("Sharing with other nodes");
  command.option("--peer-listen", agent.peer_address, "Where to serve them; on every interface, they call POD_IP");
  command.option("--peer-token-file", agent.token_file, "A secret that all agents have").shown_as("FILE");
  command.option("--peer-timeout", agent.options.peer_timeout,
                 "How long one may give nothing before it is passed over");
}

}  // namespace davit::cli
