#include "gateway/discovery/static_discovery.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/log.hpp"
#include "base/pattern.hpp"

namespace davit::gateway {
namespace {

// The system's resolver tells no time to live. This is that of a Kubernetes Service's records.
constexpr Duration look_up_interval = 5s;
const ObjectKey names_task{.name = "names"};
const ObjectKey routes_task{.name = "routes"};

Result<ReplicaSpec> parse_backend_url(const std::string& text) {
  const Result<http::Url> url = http::parse_url(text.contains("://") ? text : "http://" + text);
  if (!url || !matches_pattern(url->path, "^(/v1)?/?$")) {
    return fail(Code::invalid, "\"{}\" cannot be a back end", text)
        .next_step("write http://HOST:PORT or https://HOST:PORT");
  }
  return ReplicaSpec{.address = url->address,
                     .metrics_port = url->address.port,
                     .metrics_path = "/metrics",
                     .access = {.is_tls = url->scheme == "https"},
                     .server_name = url->address.host};
}

Result<std::string> zmq_address(const std::string& text) {
  if (text.starts_with("ipc://")) return text;
  const Result<http::Address> address = http::parse_address(text.starts_with("tcp://") ? text.substr(6) : text);
  if (address && !text.contains('*')) return "tcp://" + address->text();
  return fail(Code::invalid, "\"{}\" cannot be the address of cache events", text).next_step("write tcp://HOST:PORT");
}

Result<std::string> read_key_file(const std::string& path) {
  std::string key(trim(decode_text(TRY(read_file(path)))));
  if (!matches_pattern(key, "^[ -~]+$")) return fail(Code::invalid, "{} must hold a key, on one line of ASCII", path);
  return key;
}

Result<std::string> read_authority(const std::string& path) {
  std::string authority = decode_text(TRY(read_file(path)));
  if (authority.empty() || !http::make_client_context(authority, true)) {
    return fail(Code::invalid, "{} holds no certificate in PEM", path);
  }
  return authority;
}

Result<> check_counts(const StaticDiscovery::Options& options) {
  for (const Strings* given : {&options.events, &options.replays}) {
    if (given->empty()) continue;
    if (given->size() != options.urls.size() || options.policy.strategy != routing::Strategy::kv_aware) {
      return fail(Code::misuse, "--kv-events and --kv-replay go with --strategy kvaware, once for each --backend");
    }
  }
  if (options.key_files.size() > 1 && options.key_files.size() != options.urls.size()) {
    return fail(Code::misuse, "give --backend-key-file once for all back ends, or once for each");
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<StaticDiscovery>> StaticDiscovery::start(const Options& options, DiscoveryOutput output) {
  TRY(check_counts(options));
  const std::string authority = options.authority_file.empty() ? "" : TRY(read_authority(options.authority_file));
  std::vector<Host> hosts;
  for (size_t i = 0; i < options.urls.size(); ++i) {
    Host host{.spec = TRY(parse_backend_url(options.urls[i]))};
    host.spec.access.authority = authority;
    if (!options.events.empty()) host.spec.events = TRY(zmq_address(options.events[i]));
    if (!options.replays.empty()) host.spec.replay = TRY(zmq_address(options.replays[i]));
    if (!options.key_files.empty()) {
      host.key_file = options.key_files[i % options.key_files.size()];
      host.spec.access.key = TRY(read_key_file(host.key_file));
    }
    hosts.push_back(std::move(host));
  }
  return std::make_unique<StaticDiscovery>(std::move(hosts), options, std::move(output));
}

StaticDiscovery::StaticDiscovery(std::vector<Host> hosts, const Options& options, DiscoveryOutput output)
    : hosts_(std::move(hosts)),
      publisher_(std::move(output)),
      backend_{publisher_.make_pool("back ends"),
               std::make_shared<api::Endpoint>(api::Endpoint{
                   .invocation_path = "/invocations", .routing = options.routing, .limits = options.limits}),
               std::make_shared<RoutingPolicy>(options.policy)},
      loop_(queue_, {.name = "following the back ends'",
                     .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) -> Result<> {
                       if (key == names_task) {
                         for (Host& host : hosts_) look_up(host);
                         queue_.add(names_task, look_up_interval);
                       }
                       rebuild();
                       return {};
                     }}) {
  queue_.add(names_task);
}

// While DNS or the key's file gives no answer, the last one holds.
void StaticDiscovery::look_up(Host& host) {
  std::string& key = host.spec.access.key;
  if (!host.key_file.empty()) key = read_key_file(host.key_file).value_or(key);
  const std::string& name = host.spec.address.host;
  const Result<Strings> found = http::resolve_all(name);
  if (found || found.error().code == Code::not_found) host.addresses = found.value_or(Strings());
  const std::string error = found ? "" : found.error().text();
  if (std::exchange(last_errors_[name], error) != error && !found) log::warning("{}", error);
}

ReplicaSpec StaticDiscovery::replica_spec(const Host& host, const std::string& address) const {
  ReplicaSpec spec = host.spec;
  spec.address.host = address;
  const auto at_port = [&](std::uint16_t port) { return "tcp://" + http::Address{address, port}.text(); };
  for (std::string* given : {&spec.events, &spec.replay}) {
    const Result<http::Address> named = http::parse_address(given->substr(std::min<size_t>(given->size(), 6)));
    if (named && named->host == spec.server_name) *given = at_port(named->port);
  }
  // On a host with several engines, there is no telling whose the usual port is.
  const auto is_here = [&](const Host& other) { return std::ranges::count(other.addresses, address) > 0; };
  const bool hears_events = backend_.policy->strategy == routing::Strategy::kv_aware;
  if (hears_events && spec.events.empty() && std::ranges::count_if(hosts_, is_here) == 1) {
    spec.events = at_port(backend_.endpoint->routing.events_port);
    if (spec.replay.empty()) spec.replay = at_port(backend_.endpoint->routing.replay_port);
  }
  return spec;
}

void StaticDiscovery::rebuild() {
  PoolMember member{.endpoint = backend_.endpoint};
  ModelList listed;
  RouteTableBuilder builder{};
  std::set<std::string> added;
  for (const Host& host : hosts_) {
    for (const std::string& address : host.addresses) {
      const ReplicaSpec spec = replica_spec(host, address);
      const std::string name = spec.address.text();
      if (!added.insert(name).second) continue;
      const ReplicaRegistry::Candidate candidate{name, name, spec, [this] { queue_.add(routes_task); }};
      if (!publisher_.replicas().add_replica(backend_.pool, candidate, member, listed)) builder.is_complete = false;
    }
  }
  if (added.empty()) member.outage = "no back end's name has an address";
  if (!listed.models.empty()) listed_ = std::make_shared<ModelList>(std::move(listed));
  member.model_list = listed_;
  for (const std::string& model : listed_ ? listed_->models : Strings()) builder.claim(model, backend_, {});
  builder.add(backend_, member);
  builder.table.static_backend = backend_;
  publisher_.publish(std::move(builder));
}

}  // namespace davit::gateway
