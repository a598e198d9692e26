#include "api/traffic.hpp"
#include "base/log.hpp"
#include "cli/daemons/console_routes.hpp"
#include "cli/daemons/daemon.hpp"
#include "cli/daemons/daemons.hpp"
#include "cli/daemons/exposure_options.hpp"
#include "cli/daemons/gateway_options.hpp"
#include "cli/daemons/local_caches.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/apply_manifests.hpp"
#include "cli/support/manifests.hpp"
#include "cli/support/one_machine.hpp"
#include "controllers/autoscale/controller.hpp"
#include "controllers/endpoint/controller.hpp"
#include "controllers/group/controller.hpp"
#include "controllers/instance/controller.hpp"
#include "controllers/pool/controller.hpp"
#include "gateway/discovery/cluster_discovery.hpp"
#include "gateway/peers/registration.hpp"
#include "standalone/control_plane.hpp"
#include "standalone/deployments/controller.hpp"
#include "standalone/pods/runtime.hpp"

namespace davit::cli {
namespace {

Result<> check_container_tool(const std::string& tool) {
  const Result<ProcessResult> asked =
      davit::run({.arguments = {tool, "ps"}, .environment = current_environment()}, 1min);
  if (!asked) return fail(asked.error()).next_step("install it, or leave out --runtime");
  if (asked->exit_code != 0) {
    return fail(Code::unavailable, "{} does not work here", tool).next_step("`{} ps` says why", tool);
  }
  return {};
}

// One that was killed has left its registration, and would count as silent.
Result<> forget_earlier_gateways(const kube::Client& client) {
  const std::vector<Json> earlier =
      TRY(client.list(kube::secrets, {std::string(system_namespace), std::string(api::gateway_label)}));
  for (const Json& secret : earlier) TRY(kube::ignore_missing(client.remove(kube::secrets, key_of(secret))));
  return {};
}

struct Up {
  Strings files;
  std::string data_folder = default_data_folder();
  http::Address api_address{"127.0.0.1", 0};
  std::string runtime = "process";
  size_t memory = 0;
  GatewayOptions options;
  ExposureOptions exposure;

  [[nodiscard]] Result<> run() const {
    const StopSignals signals = become_daemon();
    if (!http::is_loopback(api_address.host)) {
      return fail(Code::misuse, "--api-listen must be a loopback address, because the API can start programs")
          .next_step("reach it from elsewhere through ssh -L");
    }
    const std::string container_tool = runtime == "process" ? "" : runtime;
    std::map<std::string, Error> refusals;
    if (container_tool.empty()) {
      refusals["Instance"] = {.message = "an Instance runs an image, which the process runtime cannot",
                              .next_step = "start davit up with --runtime podman or docker"};
    } else {
      TRY(check_container_tool(container_tool));
    }
    const std::vector<api::Manifest> manifests =
        files.empty() ? std::vector<api::Manifest>() : TRY(read_manifests_to_act_on(files));
    const auto exposing = TRY(exposure.resolve("", std::string(system_namespace), api::Grants::all()));
    const api::InstancePrices prices = TRY(options.read_prices());
    const standalone::Folders folders{fs::absolute(data_folder).lexically_normal()};
    const controllers::endpoint::Options endpoint_options = one_machine(folders, !container_tool.empty());
    warn_of_ignored_fields(manifests, endpoint_options);
    const FileLock lock = TRY(standalone::ControlPlane::lock(folders));
    gateway::GatewayState state;
    gateway::Listeners listeners = TRY(options.prepare(state));
    TRY(options.prepare_capture(
        {.grants = api::Grants::all(), .default_uri = "file://" + folders.captures().native(), .allows_folders = true},
        folders.spool(), state));
    const auto plane = TRY(standalone::ControlPlane::start(folders, TRY(listen_for("--api-listen", api_address)),
                                                           {"default", std::string(system_namespace)}, refusals));
    const kube::Client client(plane->config());
    TRY(apply_manifests(client, manifests, {.create_namespaces = true},
                        [](std::string_view line) { log::info("{}", line); }));

    const std::string own_ns(system_namespace);
    const auto services = TRY(options.start_caller_services(gateway::KeyStore::in_secrets(client, own_ns),
                                                            usage::Store::in_secrets(client, own_ns), nullptr, state));
    const gateway::ClusterDiscovery discovery(
        client, state.for_discovery(), *state.telemetry.recorder, *state.certificates,
        {.home_ns = own_ns, .prices = prices, .describe_machine = standalone::describe_machine});
    scaling::SwapChannel swaps;
    const gateway::ReplicaRegistry* replicas = &discovery.replicas();
    const standalone::Runtime pods(
        client, folders, container_tool, std::bind_front(&gateway::ReplicaRegistry::uses, replicas),
        {swaps, std::bind_front(&gateway::ReplicaRegistry::activity_of, replicas), {memory, !container_tool.empty()}});
    const standalone::DeploymentController deployments(client);
    controllers::AutoscalerReports autoscaler_reports;
    LocalCaches caches(client, folders.caches());
    state.other_metrics = [&] { return autoscaler_reports.gauges() + caches.metrics() + pods.gauges(); };
    state.check_health = [&plane] { return plane->check_disk(); };
    controllers::EngineKeys engine_keys(client, own_ns);
    const controllers::endpoint::Controller endpoints(client, endpoint_options, exposing, autoscaler_reports,
                                                      engine_keys, &caches.cache_index());
    const controllers::group::Controller groups(client, endpoint_options, standalone::address_for);
    TRY(forget_earlier_gateways(client));
    const gateway::Registration registration(client,
                                             {own_ns, listeners.admin.address, listeners.own_url(), state.token},
                                             *state.telemetry.recorder, state.peers);
    const auto console = add_console_routes(client, "", own_ns, state, listeners);
    const controllers::autoscale::Controller autoscaler(
        client, {.own_ns = own_ns, .grants = api::Grants::all(), .swaps = &swaps}, autoscaler_reports, engine_keys);
    const controllers::pool::Controller pools(client, "", engine_keys);
    std::optional<controllers::instance::Controller> instances;
    if (!container_tool.empty()) {
      const controllers::instance::Options hosting{
          .home_ns = own_ns, .machine = standalone::describe_machine(), .cache_root = folders.caches()};
      instances.emplace(client, hosting, &caches.cache_index());
    }

    const std::string addresses = fmt::format("serving on {}, with admin routes on {} and the kubeconfig {}",
                                              listeners.url, listeners.admin_url, folders.kubeconfig().native());
    gateway::Gateway gateway(state, std::move(listeners));
    serve_until_signalled(gateway, signals, [&] {
      log::info("{}", addresses);
      if (!state.settings.open_without_keys && !state.settings.no_auth && !state.sign_in && state.keys.get()->empty()) {
        log::warning(
            "{} is beyond loopback, so every request is refused until `davit keys create` makes a key; --no-auth turns "
            "that off",
            options.address.text());
      }
    });
    log::info("stopping");
    return {};
  }
};

}  // namespace

void add_up(Command& davit) {
  Command command = davit.add("up", "Run everything on this machine, in the foreground", "davit up -f chat.yaml");
  auto& up = command.runs<Up>();
  command.option("-f,--filename", up.files, "A manifest to apply at the start, or a folder of them").shown_as("FILE");
  command.option("--data-dir", up.data_folder, "Where objects, models and logs are kept").shown_as("DIR");
  command.option("--api-listen", up.api_address, "Where to serve the Kubernetes API; port 0 is any free one");
  command.option("--runtime", up.runtime, "What runs pods").one_of({"process", "podman", "docker"});
  command.bytes("--memory", up.memory, "The RAM that models share by swapping; 0 is what other programs leave");
  up.options.add_options(command);
  up.exposure.add_options(command);
}

}  // namespace davit::cli
