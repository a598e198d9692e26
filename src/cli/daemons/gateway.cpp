#include "base/log.hpp"
#include "cli/daemons/console_routes.hpp"
#include "cli/daemons/daemon.hpp"
#include "cli/daemons/daemons.hpp"
#include "cli/daemons/gateway_options.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/grant_options.hpp"
#include "cli/support/key_location.hpp"
#include "gateway/discovery/cluster_discovery.hpp"
#include "gateway/discovery/static_discovery.hpp"
#include "gateway/peers/registration.hpp"
#include "gateway/peers/spool_handover.hpp"

namespace davit::cli {
namespace {

void serve(gateway::GatewayState& state, gateway::Listeners listeners, const StopSignals& signals) {
  const std::string addresses =
      fmt::format("serving on {}, with admin routes on {}", listeners.url, listeners.admin_url);
  gateway::Gateway gateway(state, std::move(listeners));
  serve_until_signalled(gateway, signals, [&] { log::info("{}", addresses); });
}

struct Gateway {
  GatewayOptions options;
  gateway::StaticDiscovery::Options backends{.policy = {.session_key = environment("SESSION_KEY")}};
  std::string strategy = "prefixaware";
  std::string keys_file;
  std::string usage_folder;
  std::string token_prices;
  Strings peer_addresses;
  std::string peer_token_file;
  ApiOptions connection;
  GrantOptions grants;
  std::string watched_namespace;
  std::string peer_labels;
  bool no_endpoints = false;
  bool no_pools = false;
  bool no_variants = false;
  bool no_gateway_api = false;

  [[nodiscard]] Result<> run() const {
    const StopSignals signals = become_daemon();
    gateway::GatewayState state;
    return backends.urls.empty() ? serve_cluster(state, signals) : serve_backends(state, signals);
  }

  Result<> serve_backends(gateway::GatewayState& state, const StopSignals& signals) const {
    if (!http::is_loopback(options.address.host) && keys_file.empty() && options.sign_in_file.empty() &&
        !options.settings.no_auth) {
      return fail(Code::misuse, "{} can be reached from other machines, so it needs keys", options.address.text())
          .next_step("make one with `davit keys create --keys FILE` and give --keys FILE, or give --no-auth");
    }
    if (!options.instance_prices.empty()) {
      return fail(Code::misuse, "the hardware of a --backend is not known, so --instance-price cannot apply")
          .next_step("give --token-prices");
    }
    gateway::StaticDiscovery::Options chosen = backends;
    chosen.policy.strategy = TRY(routing::parse_strategy(strategy));
    const auto prices = api::TokenPrices::parse(token_prices);
    if (!prices) return fail(Code::misuse, "--token-prices: {}", prices.error().text());
    chosen.routing.token_prices = *prices;
    gateway::Listeners listeners = TRY(options.prepare(state));
    const bool has_keys = !keys_file.empty();
    if (has_keys) state.settings.open_without_keys = false;
    const std::string folder = usage_folder.empty() && has_keys ? usage_folder_beside(keys_file) : usage_folder;
    const auto services =
        TRY(options.start_caller_services(has_keys ? gateway::KeyStore::in_file(keys_file) : nullptr,
                                          folder.empty() ? nullptr : usage::Store::in_folder(folder), nullptr, state));
    TRY(name_peers(state.peers, listeners.admin.address));
    const auto engines = TRY(gateway::StaticDiscovery::start(chosen, state.for_discovery()));
    serve(state, std::move(listeners), signals);
    return {};
  }

  Result<> name_peers(gateway::PeerSet& peers, const http::Address& admin_address) const {
    if (!peer_addresses.empty() && peer_token_file.empty()) {
      return fail(Code::misuse, "--peer needs --peer-token-file")
          .next_step("make one with `openssl rand -hex 24 >FILE`, and give the same to every gateway");
    }
    std::vector<gateway::PeerAddress> named;
    if (!peer_token_file.empty()) {
      const std::string token(trim(decode_text(TRY(read_file(peer_token_file)))));
      if (token.empty()) return fail(Code::invalid, "{} is empty, and must hold the peers' token", peer_token_file);
      peers.configure({.token = token, .is_token_shared = true, .admin_address = admin_address});
      for (const std::string& address : peer_addresses) {
        const Result<http::Address> admin = http::parse_address(address);
        if (!admin) return fail(Code::misuse, "--peer: {}", admin.error().text());
        named.push_back({*admin, token});
      }
    }
    peers.name(named);
    return {};
  }

  Result<> serve_cluster(gateway::GatewayState& state, const StopSignals& signals) const {
    if (!keys_file.empty() || backends.limits.concurrency > 0 || backends.limits.queue > 0) {
      return fail(Code::misuse, "--keys, --max-concurrent and --max-queue go with --backend")
          .next_step("on a cluster, use `davit keys` and worker.requestLimits");
    }
    if (!peer_addresses.empty() || !peer_token_file.empty()) {
      return fail(Code::misuse, "--peer and --peer-token-file go with --backend")
          .next_step("on a cluster, gateways find each other");
    }
    if (!backends.key_files.empty() || !backends.authority_file.empty() || backends.routing != api::RoutingSettings()) {
      return fail(Code::misuse,
                  "--backend-key-file, --backend-ca, --shared-prefix-cache and --trust-kv-transfer go with --backend")
          .next_step("on a cluster, use the davit.dev/ annotations");
    }
    if (!usage_folder.empty() || !token_prices.empty()) {
      return fail(Code::misuse, "--usage-dir and --token-prices go with --backend")
          .next_step("on a cluster, usage is kept behind the API, and {} gives prices", api::token_prices_annotation);
    }
    const api::InstancePrices prices = TRY(options.read_prices());
    const kube::Config config = TRY(connection.load());
    const std::string own_namespace = connection.own_namespace(config);
    gateway::Listeners listeners = TRY(options.prepare(state));
    const fs::path spool =
        fs::path(default_data_folder()) / "gateway-spools" / std::to_string(listeners.inference.address.port);
    TRY(options.prepare_capture({.grants = TRY(grants.load())}, spool, state));
    const kube::Client client(config);
    const std::string home_ns = kube::home_namespace(client, own_namespace);
    const auto services = TRY(options.start_caller_services(gateway::KeyStore::in_secrets(client, own_namespace),
                                                            usage::Store::in_secrets(client, home_ns), &client, state));
    const gateway::ClusterDiscovery discovery(client, state.for_discovery(), *state.telemetry.recorder,
                                              *state.certificates,
                                              {.ns = watched_namespace,
                                               .peers = {own_namespace, peer_labels},
                                               .home_ns = home_ns,
                                               .serves_endpoints = !no_endpoints,
                                               .serves_pools = !no_pools,
                                               .serves_variants = !no_variants,
                                               .serves_gateway_api = !no_gateway_api && watched_namespace.empty(),
                                               .prices = prices});
    const gateway::Registration registration(client,
                                             {home_ns, listeners.admin.address, listeners.own_url(), state.token},
                                             *state.telemetry.recorder, state.peers);
    const auto console = add_console_routes(client, watched_namespace, home_ns, state, listeners);
    serve(state, std::move(listeners), signals);
    if (!peer_labels.empty()) {
      gateway::capture::hand_over_spool(client, home_ns, state.token, *state.telemetry.recorder,
                                        [&] { return signals.pending(); });
    }
    return {};
  }
};

}  // namespace

void add_gateway(Command& davit) {
  Command command = davit.add("gateway", "Run the gateway alone, over fixed engines or over a cluster",
                              "davit gateway --backend http://127.0.0.1:8001 --backend http://127.0.0.1:8002");
  auto& gateway = command.runs<Gateway>();
  gateway.options.add_options(command);

  command.heading("Over fixed engines");
  command.option("--backend", gateway.backends.urls, "An engine, or a name with an engine at each address")
      .shown_as("URL");
  command
      .option("--backend-key-file", gateway.backends.key_files, "Holds the engines' own key; give it once, or for each")
      .shown_as("FILE");
  command.option("--backend-ca", gateway.backends.authority_file, "The authorities to trust for https, in PEM")
      .shown_as("FILE");
  command.flag("--shared-prefix-cache", gateway.backends.routing.shares_prefix_cache,
               "Let teams reuse each other's cached prompts");
  command.flag("--trust-kv-transfer", gateway.backends.routing.trusts_kv_transfer,
               "Pass on kv_transfer_params and bootstrap_* fields");
  command.option("--strategy", gateway.strategy, "How to choose among them").one_of(routing::strategy_names());
  command.option("--session-key", gateway.backends.policy.session_key, "The header or body field that names a session")
      .shown_as("NAME");
  command.option("--kv-events", gateway.backends.events, "Where each engine publishes cache events, in their order")
      .shown_as("HOST:PORT");
  command.option("--kv-replay", gateway.backends.replays, "Where each replays them").shown_as("HOST:PORT");
  command.option("--keys", gateway.keys_file, "The file that `davit keys --keys` writes").shown_as("FILE");
  command.option("--usage-dir", gateway.usage_folder, "Where usage is stored (default: beside the keys)")
      .shown_as("DIR");
  command.option("--token-prices", gateway.token_prices, "For a million, such as prompt=0.15,cached=0.015,output=0.6")
      .shown_as("PRICES");
  command.number("--max-concurrent", gateway.backends.limits.concurrency, 1, INT32_MAX,
                 "Requests at once for each engine");
  command.number("--max-queue", gateway.backends.limits.queue, 0, INT32_MAX, "Requests that may wait, for each engine");
  command.option("--peer", gateway.peer_addresses, "The admin port of another gateway over the same engines")
      .shown_as("HOST:PORT");
  command.option("--peer-token-file", gateway.peer_token_file, "Holds the secret that those gateways share")
      .shown_as("FILE");

  command.heading("Over a cluster");
  gateway.connection.add_options(command);
  command.option("--watch-namespace", gateway.watched_namespace, "Serve only this namespace").shown_as("NAME");
  gateway.grants.add_options(command);
  command.flag("--no-endpoints", gateway.no_endpoints, "Serve no InferenceEndpointConfigs");
  command.flag("--no-pools", gateway.no_pools, "Serve no InferencePools");
  command.flag("--no-variants", gateway.no_variants, "Hold no requests for VariantAutoscalings");
  command.flag("--no-gateway-api", gateway.no_gateway_api, "Serve no Gateways or HTTPRoutes");
  command
      .option("--peers", gateway.peer_labels, "The labels of all gateways' pods; one that is not heard keeps its share")
      .shown_as("SELECTOR");
}

}  // namespace davit::cli
