#include "cli/daemons/gateway_options.hpp"

#include <unistd.h>

#include "base/log.hpp"
#include "cli/daemons/daemon.hpp"
#include "gateway/request/cors.hpp"

namespace davit::cli {

namespace {

// Some descriptors are kept for everything else, and a busy connection has a second one, to its engine.
void fit_to_open_files(gateway::Settings& settings) {
  const auto files = static_cast<size_t>(::sysconf(_SC_OPEN_MAX));
  const size_t for_callers = files - std::min<size_t>(files / 4, 256);
  settings.max_descriptor = static_cast<int>(for_callers);
  if (for_callers / 2 >= settings.max_connections) return;
  settings.max_connections = for_callers / 2;
  log::info("taking at most {} connections, since only {} files may be open (ulimit -n)", settings.max_connections,
            files);
}

}  // namespace

void GatewayOptions::add_options(Command& command) {
  constexpr std::int64_t many = 10'000'000;
  settings.threads = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  command.option("--listen", address, "Where to take inference requests");
  command.option("--admin-listen", admin_address, "Where to serve /healthz, /readyz and /metrics");
  command.number("--threads", settings.threads, 1, 256, "Threads for requests");
  command.flag("--no-auth", settings.no_auth, "Ask no caller for a key, even beyond loopback");
  add_metrics_options(command, metrics_access);
  command.option("--cors-origin", settings.cors_origins, "Let browsers call from pages of this origin; may be repeated")
      .shown_as("ORIGIN");
  command.option("--tls-cert", certificates, "A certificate chain in PEM; repeat it for more names").shown_as("FILE");
  command.option("--tls-key", certificate_keys, "The key of each certificate, in the same order").shown_as("FILE");
  command
      .option("--access-log", access_log, "Write a JSON line for each request to this file, or - for standard output")
      .shown_as("FILE");

  command.option("--sign-in", sign_in_file, "The issuers whose tokens are accepted, and what their claims grant")
      .shown_as("FILE");

  command.heading("Usage");
  command.option("--instance-price", instance_prices, "For an hour of an instance type, or of any; may be repeated")
      .shown_as("[TYPE=]PRICE");
  command.flag("--no-usage", no_usage, "Store no usage; budgets then start again with the gateway");

  command.heading("Data capture");
  command.option("--spool-dir", spool_folder, "Where records wait for their bucket").shown_as("DIR");
  command.bytes("--spool-size", spool_bytes, "The most that may wait");

  command.heading("Endpoint picker");
  command.option("--picker-listen", picker.address, "Where to serve Envoy's ext_proc, which asks for no key");
  command.flag("--picker-tls", picker.tls, "Serve it over TLS, with a self-signed certificate");
  command.option("--picker-pool", picker.pool, "The InferencePool for calls that name none").shown_as("NAMESPACE/NAME");

  command.heading("Limits");
  command.bytes("--max-body-size", settings.max_body_bytes, "One request's body");
  command.bytes("--max-header-size", settings.max_header_bytes, "One request's headers");
  command.bytes("--max-buffered-size", settings.max_buffered_bytes, "All request bodies in memory");
  command.number("--max-json-depth", settings.max_json_depth, 2, 1000, "Nesting in a body");
  command.number("--max-connections", settings.max_connections, 1, many, "Open connections from callers");
  command.number("--max-held", settings.max_held, 0, many, "Requests that wait for one model to start or to free");

  command.heading("Deadlines");
  command.option("--client-timeout", settings.client_timeout,
                 "For a request's headers, and for each stall of a caller");
  command.option("--keep-alive-timeout", settings.keep_alive_timeout, "Between requests on a connection");
  command.option("--queue-timeout", settings.queue_timeout, "For a busy replica to free");
  command.option("--hold-timeout", settings.hold_timeout, "For a model to start");
  command.option("--connect-timeout", settings.connect_timeout, "To connect to an engine");
  command.option("--first-byte-timeout", settings.first_byte_timeout, "For a stream to begin");
  command.option("--silence-timeout", settings.silence_timeout, "Between the pieces of an answer");
  command.option("--answer-timeout", settings.answer_timeout, "For an answer that is not streamed");
  command.option("--heartbeat-interval", settings.heartbeat_interval,
                 "The longest silence towards a reverse proxy; 0s for any");
  command.option("--drain-delay", settings.drain_delay, "After SIGTERM, to go on accepting");
  command.option("--drain-timeout", settings.drain_timeout, "After that, for answers to end");
}

Result<gateway::Listeners> GatewayOptions::prepare(gateway::GatewayState& state) const {
  if (certificates.size() != certificate_keys.size()) {
    return fail(Code::misuse, "give one --tls-key for each --tls-cert");
  }
  if (picker.address.host.empty() && (picker.tls || !picker.pool.empty())) {
    return fail(Code::misuse, "--picker-tls and --picker-pool go with --picker-listen");
  }
  if (!picker.pool.empty() && cut(picker.pool, '/').second.empty()) {
    return fail(Code::misuse, "--picker-pool takes NAMESPACE/NAME");
  }
  if (settings.no_auth && !sign_in_file.empty()) return fail(Code::misuse, "--sign-in does not go with --no-auth");
  state.settings = settings;
  state.settings.open_without_keys = http::is_loopback(address.host);
  for (std::string& origin : state.settings.cors_origins) origin = TRY(gateway::read_origin(origin));
  TRY(check(metrics_access));
  state.metrics_access = metrics_access;
  std::vector<http::IdentityFiles> identities;
  for (size_t i = 0; i < certificates.size(); ++i) identities.push_back({certificates[i], certificate_keys[i]});
  state.certificates = TRY(http::Certificates::load(std::move(identities)));
  if (!access_log.empty()) state.telemetry.access_log = TRY(gateway::AccessLog::open(access_log));
  // The variables may be meant for other programs, so they are no reason not to serve.
  const Result<std::optional<gateway::tracing::Options>> tracing = gateway::tracing::Options::from_environment();
  if (!tracing) log::warning("sending no traces: {}", tracing.error().text());
  if (tracing && *tracing) state.telemetry.tracer = std::make_unique<gateway::tracing::Tracer>(**tracing);

  http::Listener inference = TRY(listen_for("--listen", address));
  http::Listener admin = TRY(listen_for("--admin-listen", admin_address));
  state.peers.configure({.token = state.token, .admin_address = admin.address});
  fit_to_open_files(state.settings);
  std::string url = inference.url(state.certificates->is_required() ? "https" : "http");
  std::string admin_url = admin.url();
  gateway::Listeners listeners{std::move(inference), std::move(admin), std::move(url), std::move(admin_url)};
  if (picker.address.host.empty()) return listeners;
  // gRPC would not say why it cannot listen.
  gateway::picker::Options checked = picker;
  checked.address = TRY(listen_for("--picker-listen", picker.address)).address;
  listeners.picker = TRY(gateway::picker::Server::start(state.for_picker(), checked));
  log::info("the endpoint picker is on {}", checked.address.text());
  return listeners;
}

Result<> GatewayOptions::prepare_capture(gateway::capture::Permissions permissions, const fs::path& usual_spool,
                                         gateway::GatewayState& state) const {
  if (std::string uri = api::capture_uri_beside(environment(api::default_certificate_uri_variable)); !uri.empty()) {
    permissions.default_uri = std::move(uri);
  }
  state.telemetry.recorder = TRY(gateway::capture::Recorder::open(
      {std::move(permissions), spool_folder.empty() ? usual_spool : fs::path(spool_folder), spool_bytes}));
  return {};
}

Result<std::unique_ptr<CallerServices>> GatewayOptions::start_caller_services(std::unique_ptr<gateway::KeyStore> keys,
                                                                              std::unique_ptr<usage::Store> usage,
                                                                              const kube::Client* cluster,
                                                                              gateway::GatewayState& state) const {
  auto services = std::make_unique<CallerServices>(state, std::move(keys));
  if (!sign_in_file.empty()) {
    state.sign_in = TRY(gateway::SignIn::start(TRY(gateway::load_sign_in_rules(sign_in_file)), cluster));
  }
  if (usage && !no_usage) {
    state.telemetry.usage = std::make_unique<gateway::UsageWriter>(
        std::move(usage), gateway::UsageWriter::Context{state.routes, state.accounts, state.outbox});
  }
  const gateway::KeyOutput output{state.keys, state.accounts, state.sign_in != nullptr};
  if (services->keys) TRY(services->keys->publish_to(output));
  if (!services->keys) output.publish({}, {}, "");
  return services;
}

Result<api::InstancePrices> GatewayOptions::read_prices() const {
  Result<api::InstancePrices> prices = api::parse_instance_prices(instance_prices);
  if (!prices) return fail(Code::misuse, "--instance-price: {}", prices.error().text());
  return prices;
}

void serve_until_signalled(gateway::Gateway& gateway, const StopSignals& signals,
                           const std::function<void()>& on_ready) {
  for (Backoff pace(1ms, 20ms); !gateway.is_ready() && !signals.pending();) sleep_for(pace.next(), {});
  if (gateway.is_ready()) on_ready();
  const std::jthread trimmer = return_free_memory();
  signals.wait();
  gateway.drain([&] { return signals.pending(); });
}

}  // namespace davit::cli
