#include <unistd.h>

#include "base/encoding.hpp"
#include "base/log.hpp"
#include "base/metrics.hpp"
#include "cli/commands.hpp"
#include "cli/connection.hpp"
#include "cli/daemon.hpp"
#include "cli/operator_options.hpp"
#include "controllers/autoscale/controller.hpp"
#include "controllers/endpoint/controller.hpp"
#include "controllers/pool/controller.hpp"
#include "http/server.hpp"
#include "kube/lease.hpp"

namespace davit::cli {
namespace {

// A standby is ready too: it is what makes a rollout of the operator itself safe.
void serve_admin(const kube::Lease& lease, const controllers::ScalingBoard& board, const http::Incoming& request,
                 http::Responder& responder) {
  if (request.path == "/healthz" || request.path == "/readyz") return responder.send(200, "text/plain", "ok\n");
  if (request.path != "/metrics") {
    return responder.send(404, "text/plain", "the admin routes are /healthz, /readyz and /metrics\n");
  }
  metrics::Page page;
  page.gauge("davit_operator_leader", "Whether this operator is the one that writes.")
      .sample({}, lease.may_write() ? 1 : 0);
  responder.send(200, metrics::content_type, page.text() + board.gauges());
}

struct Operator {
  Connection connection;
  OperatorOptions options;
  http::Address admin_address;
  bool no_endpoints = false;
  bool no_pools = false;
  bool no_variants = false;
  controllers::autoscale::Options autoscaling;

  [[nodiscard]] Result<> run() const {
    const StopSignals signals = become_daemon();
    const kube::Config config = TRY(connection.load());
    const controllers::endpoint::Options resolved = TRY(options.resolve(connection.own_namespace(config)));
    const kube::Client elector(config);
    // Beside an installed operator, one that is run by hand must compete for the same lease.
    const Key lease_key{kube::home_namespace(elector, resolved.own_space), "davit-operator"};
    controllers::autoscale::Options sizing = autoscaling;
    sizing.space = resolved.space;
    sizing.own_space = lease_key.space;
    sizing.grants = resolved.grants;
    sizing.sizes_endpoints = !no_endpoints;
    sizing.sizes_variants = !no_variants;
    controllers::ScalingBoard board;
    kube::Lease lease(elector, lease_key, fmt::format("{}_{}", environment("HOSTNAME"), to_hex(random_bytes(4))));
    const kube::Client client(config, [&lease] { return lease.may_write(); });
    std::optional<http::Server> admin;
    if (!admin_address.host.empty()) {
      http::Listener listener = TRY(listen_for("--admin-listen", admin_address));
      log::info("admin routes on {}", listener.url());
      admin.emplace(std::move(listener), std::bind_front(serve_admin, std::cref(lease), std::cref(board)));
    }

    const std::jthread candidate([&](const std::stop_token& stop) {
      log::info("waiting for the lease {}", lease_key.text());
      while (!stop.stop_requested() && lease.acquire(stop)) {
        log::info("leading");
        std::optional<controllers::endpoint::Controller> endpoints;
        if (!no_endpoints) endpoints.emplace(client, resolved, board);
        std::optional<controllers::pool::Controller> pools;
        if (!no_pools) pools.emplace(client, resolved.space);
        std::optional<controllers::autoscale::Controller> autoscaler;
        if (!no_endpoints || !no_variants) autoscaler.emplace(client, sizing, board);
        lease.keep(stop);
        log::info("no longer leading");
      }
      lease.release();
    });
    signals.wait();
    return {};
  }
};

}  // namespace

void add_operator(Command& davit) {
  Command command = davit.add("operator", "Run the controllers for a cluster",
                              "davit operator --kubeconfig ~/.kube/config --grant-all");
  auto& arguments = command.runs<Operator>();
  OperatorOptions& options = arguments.options;
  arguments.connection.add_options(command);
  command.option("--watch-namespace", options.given.space, "Serve only this namespace").shown_as("NAME");
  command.flag("--no-endpoints", arguments.no_endpoints, "Leave InferenceEndpointConfigs alone");
  command.flag("--no-pools", arguments.no_pools, "Leave InferencePools alone");
  command.flag("--no-variants", arguments.no_variants, "Leave VariantAutoscalings alone");
  command.option("--admin-listen", arguments.admin_address, "Where to serve /healthz, /readyz and /metrics");
  command.option("--grants", options.grants_file, "What each namespace may do with Davit's identity").shown_as("FILE");
  command.flag("--grant-all", options.grant_all, "Grant every namespace everything");
  command.flag("--custom-service-accounts", options.given.custom_service_accounts,
               "Let endpoints use service accounts that have opted in");
  command.heading("The gateways, which intelligentRoutingSpec.autoScalingSpec sizes");
  command.option("--gateways", arguments.autoscaling.gateways, "Their Deployment, in Davit's namespace")
      .shown_as("NAME");
  command.number("--min-gateways", arguments.autoscaling.least_gateways, 1, 1000, "The fewest that there are");
  command.number("--max-gateways", arguments.autoscaling.most_gateways, 1, 1000,
                 "The most that any endpoint may ask for");
  options.add_pod_options(command);
}

}  // namespace davit::cli
