#include <unistd.h>

#include "base/encoding.hpp"
#include "base/log.hpp"
#include "base/metrics.hpp"
#include "cli/daemons/daemon.hpp"
#include "cli/daemons/daemons.hpp"
#include "cli/daemons/exposure_options.hpp"
#include "cli/daemons/installation.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/operator_options.hpp"
#include "controllers/autoscale/controller.hpp"
#include "controllers/cache/controller.hpp"
#include "controllers/endpoint/controller.hpp"
#include "controllers/gateway/controller.hpp"
#include "controllers/group/controller.hpp"
#include "controllers/instance/controller.hpp"
#include "controllers/pool/controller.hpp"
#include "kube/finalizers.hpp"
#include "kube/lease.hpp"

namespace davit::cli {
namespace {

std::string metrics_of(const kube::Lease& lease, const controllers::AutoscalerReports& autoscaler_reports) {
  metrics::TextEncoder page;
  page.gauge("davit_operator_leader", "Whether this operator is the one that writes.")
      .sample({}, lease.may_write() ? 1 : 0);
  return page.text() + autoscaler_reports.gauges();
}

// Waits out an API that is away. False if a signal came first.
Result<bool> repeat_until_done(const std::function<Result<>()>& step, const StopSignals& signals) {
  for (Backoff backoff(200ms, 2s); !signals.pending(); sleep_for(backoff.next(), {})) {
    const Result<> done = step();
    if (done) return true;
    if (!done.error().retryable()) return fail(done.error());
    log::warning("cannot complete the install yet: {}", done.error().text());
  }
  return false;
}

// Outside Helm, as under `kubectl apply` of a rendered chart, the uninstall's Job runs while Davit is installed.
Result<> remove_finalizers(const kube::Client& client, const std::string& ns, const ObjectKey& own_deployment) {
  const Result<Json> deployment = client.get(kube::deployments, own_deployment);
  if (!failed_with(deployment, Code::not_found) && !is_deleting(TRY(deployment))) {
    log::info("keeping the finalizers, since the Deployment {} exists", own_deployment.text());
    return {};
  }
  log::info("removed {}", counted(TRY(kube::remove_all_finalizers(client, ns)), "finalizer"));
  return {};
}

struct Operator {
  ApiOptions connection;
  OperatorOptions options;
  ExposureOptions exposure;
  http::Address admin_address;
  http::MetricsAccess metrics_access;
  bool no_endpoints = false;
  bool no_pools = false;
  bool no_variants = false;
  bool no_caches = false;
  bool no_instances = false;
  bool no_gateway_api = false;
  bool only_removes_finalizers = false;
  bool only_prepares = false;
  Installation installation;
  controllers::autoscale::Options autoscaling;
  controllers::cache::Options caching;
  controllers::gateway::Options gateway_api;
  Strings gateway_annotations;

  // Empty if the Gateway API is not to be served.
  [[nodiscard]] Result<std::optional<controllers::gateway::Options>> gateway_api_in(const std::string& own_ns) const {
    if (no_gateway_api || autoscaling.gateways.empty() || !options.given.ns.empty()) return std::nullopt;
    controllers::gateway::Options resolved = gateway_api;
    resolved.own_service = {own_ns, autoscaling.gateways};
    resolved.has_pools = !no_pools;
    for (const std::string& annotation : gateway_annotations) {
      resolved.service_annotations.insert(TRY(split_pair(annotation, "--gateway-service-annotation")));
    }
    return resolved;
  }

  [[nodiscard]] Installation installation_in(const std::string& own_ns) const {
    Installation resolved = installation;
    const bool has_cluster = options.given.ns.empty();
    resolved.apis = {!no_endpoints,
                     !no_pools,
                     !no_variants,
                     !no_caches && has_cluster,
                     !no_instances && has_cluster,
                     installation.apis.pool_plural};
    resolved.own_ns = own_ns;
    resolved.gateways = autoscaling.gateways;
    resolved.agent_ns = caching.agent_namespace.empty() ? own_ns : caching.agent_namespace;
    return resolved;
  }

  [[nodiscard]] Result<> run() const {
    const StopSignals signals = become_daemon();
    const std::string& release = installation.release;
    if (installation.makes_first_key && release.empty()) return fail(Code::misuse, "--first-key needs --release");
    // With a release, the file appears once the kubelet has seen the Secret that is made below.
    if (release.empty()) TRY(check(metrics_access));
    const kube::Config config = TRY(connection.load());
    const controllers::endpoint::Options resolved = TRY(options.resolve(connection.own_namespace(config)));
    const kube::Client elector(config);
    if (only_removes_finalizers) {
      return remove_finalizers(elector, resolved.ns, {resolved.own_ns, release.empty() ? "" : release + "-operator"});
    }
    // Beside an installed operator, one that is run by hand must compete for the same lease.
    const ObjectKey lease_key{kube::home_namespace(elector, resolved.own_ns), "davit-operator"};
    const Installation install = installation_in(lease_key.ns);
    if (only_prepares) return install.prepare(elector);
    if (!TRY(repeat_until_done([&] { return install.complete(elector); }, signals))) return {};

    controllers::autoscale::Options sizing = autoscaling;
    sizing.ns = resolved.ns;
    sizing.own_ns = lease_key.ns;
    sizing.grants = resolved.grants;
    sizing.sizes_endpoints = !no_endpoints;
    sizing.sizes_variants = !no_variants;
    controllers::cache::Options keeping = caching;
    keeping.agent_namespace = install.agent_ns;
    keeping.grants = resolved.grants;
    keeping.serves_artifacts = !no_instances;
    const controllers::instance::Options hosting{
        .home_ns = lease_key.ns,
        .closed_namespaces = {"kube-system", keeping.agent_namespace, keeping.job_namespace},
        .helper_image = resolved.helper_image};
    controllers::exposure::Options exposing = TRY(exposure.resolve(resolved.ns, lease_key.ns, resolved.grants));
    exposing.gateway_service = autoscaling.gateways;
    const std::optional<controllers::gateway::Options> routing = TRY(gateway_api_in(lease_key.ns));
    controllers::AutoscalerReports autoscaler_reports;
    kube::Lease lease(elector, lease_key, fmt::format("{}_{}", environment("HOSTNAME"), to_hex(random_bytes(4))));
    const kube::Client client(config, [&lease] { return lease.may_write(); });
    // A standby is ready too: it is what makes a rollout of the operator itself safe.
    const auto admin =
        TRY(serve_admin(admin_address, metrics_access, [&] { return metrics_of(lease, autoscaler_reports); }));

    const std::jthread candidate([&](const std::stop_token& stop) {
      log::info("waiting for the lease {}", lease_key.text());
      while (!stop.stop_requested() && lease.acquire(stop)) {
        log::info("leading");
        std::unique_ptr<controllers::cache::ModelCacheIndex> cache_index;
        std::optional<controllers::cache::Controller> caches;
        // Nodes and their groups belong to no namespace.
        if (!no_caches && resolved.ns.empty()) {
          cache_index = std::make_unique<controllers::cache::ModelCacheIndex>(client, true, keeping.agent_namespace);
          caches.emplace(client, keeping, *cache_index);
        }
        controllers::EngineKeys keys(client, lease_key.ns);
        std::optional<controllers::endpoint::Controller> endpoints;
        if (!no_endpoints) endpoints.emplace(client, resolved, exposing, autoscaler_reports, keys, cache_index.get());
        std::optional<controllers::group::Controller> groups;
        if (!no_endpoints) groups.emplace(client, resolved);
        std::optional<controllers::pool::Controller> pools;
        if (!no_pools) pools.emplace(client, resolved.ns, keys, routing.has_value());
        std::optional<controllers::gateway::Controller> gateways;
        const auto tell_pools = [&](controllers::PoolParents parents) {
          if (pools) pools->set_parents(std::move(parents));
        };
        if (routing) gateways.emplace(client, *routing, tell_pools);
        std::optional<controllers::autoscale::Controller> autoscaler;
        if (!no_endpoints || !no_variants) autoscaler.emplace(client, sizing, autoscaler_reports, keys);
        std::optional<controllers::instance::Controller> instances;
        if (!no_instances && resolved.ns.empty()) instances.emplace(client, hosting, cache_index.get());
        lease.keep_renewing(stop);
        log::info("no longer leading");
      }
      lease.release();
    });
    const std::jthread trimmer = return_free_memory();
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
  command.option("--watch-namespace", options.given.ns, "Serve only this namespace").shown_as("NAME");
  command.flag("--no-endpoints", arguments.no_endpoints, "Leave InferenceEndpointConfigs alone");
  command.flag("--no-pools", arguments.no_pools, "Leave InferencePools alone");
  command.flag("--no-variants", arguments.no_variants, "Leave VariantAutoscalings alone");
  command.flag("--no-caches", arguments.no_caches, "Leave LocalModelCaches alone");
  command.flag("--no-instances", arguments.no_instances, "Leave Instances and the kinds that they refer to alone");
  command.flag("--remove-finalizers", arguments.only_removes_finalizers,
               "Only remove Davit's finalizers, as after an uninstall");
  command.option("--admin-listen", arguments.admin_address, "Where to serve /healthz, /readyz and /metrics");
  add_metrics_options(command, arguments.metrics_access);
  options.grants.add_options(command);
  command.flag("--custom-service-accounts", options.given.custom_service_accounts,
               "Let endpoints use service accounts that have opted in");
  command.option("--node-wait", options.given.node_wait,
                 "How long a replica without room waits for word of a new node, where no autoscaler is known");
  arguments.installation.add_options(command);
  command.flag("--prepare", arguments.only_prepares,
               "Only do what must come before Helm installs or upgrades the rest");
  command.heading("Model caches");
  command
      .option("--agent-namespace", arguments.caching.agent_namespace,
              "Where the agents run, if not beside the operator")
      .shown_as("NAME");
  command.option("--job-namespace", arguments.caching.job_namespace, "Where cluster-wide caches' credentials are")
      .shown_as("NAME");
  command.heading("The gateways, which intelligentRoutingSpec.autoScalingSpec sizes");
  command.option("--gateways", arguments.autoscaling.gateways, "Their Deployment and Service, in Davit's namespace")
      .shown_as("NAME");
  command.number("--min-gateways", arguments.autoscaling.least_gateways, 0, 1000, "The fewest that there are");
  command.number("--max-gateways", arguments.autoscaling.most_gateways, 1, 1000,
                 "The most that any endpoint may ask for");
  command.heading("The Gateway API, which needs --gateways");
  command.flag("--no-gateway-api", arguments.no_gateway_api, "Leave Gateways and HTTPRoutes alone");
  command.option("--gateway-service-type", arguments.gateway_api.service_type, "The type of each Gateway's Service")
      .one_of({"ClusterIP", "NodePort", "LoadBalancer"});
  command.option("--gateway-load-balancer-class", arguments.gateway_api.load_balancer_class, "Its loadBalancerClass")
      .shown_as("NAME");
  command.option("--gateway-service-annotation", arguments.gateway_annotations, "An annotation for it; may be repeated")
      .shown_as("NAME=VALUE");
  arguments.exposure.add_options(command);
  options.add_pod_options(command);
}

}  // namespace davit::cli
