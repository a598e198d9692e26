#include "gateway/backends.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/log.hpp"
#include "base/pattern.hpp"
#include "gateway/draft.hpp"

namespace davit::gateway {
namespace {

// The system's resolver tells no time to live. This is that of a Kubernetes Service's records.
constexpr Duration look_up_interval = 5s;
const ObjectKey names_task{.name = "names"};
const ObjectKey routes_task{.name = "routes"};

Result<Whereabouts> whereabouts_in(const std::string& text) {
  const Result<http::Url> url = http::parse_url(text.contains("://") ? text : "http://" + text);
  if (!url || !matches_pattern(url->path, "^(/v1)?/?$")) {
    return fail(Code::invalid, "\"{}\" cannot be a back end", text)
        .next_step("write http://HOST:PORT or https://HOST:PORT");
  }
  return Whereabouts{.address = url->address,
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

Result<> check_counts(const Backends::Options& options) {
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

Result<std::unique_ptr<Backends>> Backends::start(const Options& options, Shared& shared) {
  TRY(check_counts(options));
  const std::string authority = options.authority_file.empty() ? "" : TRY(read_authority(options.authority_file));
  std::vector<Backend> backends;
  for (size_t i = 0; i < options.urls.size(); ++i) {
    Backend backend{.where = TRY(whereabouts_in(options.urls[i]))};
    backend.where.access.authority = authority;
    if (!options.events.empty()) backend.where.events = TRY(zmq_address(options.events[i]));
    if (!options.replays.empty()) backend.where.replay = TRY(zmq_address(options.replays[i]));
    if (!options.key_files.empty()) {
      backend.key_file = options.key_files[i % options.key_files.size()];
      backend.where.access.key = TRY(read_key_file(backend.key_file));
    }
    backends.push_back(std::move(backend));
  }
  Route route{std::make_shared<Pool>(),
              std::make_shared<api::Endpoint>(api::Endpoint{
                  .invocation_path = "/invocations", .routing = options.routing, .limits = options.limits}),
              std::make_shared<Policy>(options.policy)};
  return std::make_unique<Backends>(std::move(backends), std::move(route), shared);
}

Backends::Backends(std::vector<Backend> backends, Route route, Shared& shared)
    : backends_(std::move(backends)),
      route_(std::move(route)),
      shared_(shared),
      loop_(queue_, {.name = "following the back ends'",
                     .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) -> Result<> {
                       if (key == names_task) {
                         for (Backend& backend : backends_) look_up(backend);
                         queue_.add(names_task, look_up_interval);
                       }
                       rebuild();
                       return {};
                     }}) {
  queue_.add(names_task);
}

// While DNS or the key's file gives no answer, the last one holds.
void Backends::look_up(Backend& backend) {
  std::string& key = backend.where.access.key;
  if (!backend.key_file.empty()) key = read_key_file(backend.key_file).value_or(key);
  const std::string& host = backend.where.address.host;
  const Result<Strings> found = http::resolve_all(host);
  if (found || found.error().code == Code::not_found) backend.addresses = found.value_or(Strings());
  const std::string complaint = found ? "" : found.error().text();
  if (std::exchange(complaints_[host], complaint) != complaint && !found) log::warning("{}", complaint);
}

Whereabouts Backends::whereabouts_of(const Backend& backend, const std::string& address) const {
  Whereabouts where = backend.where;
  where.address.host = address;
  const auto at_port = [&](std::uint16_t port) { return "tcp://" + http::Address{address, port}.text(); };
  for (std::string* given : {&where.events, &where.replay}) {
    const Result<http::Address> named = http::parse_address(given->substr(std::min<size_t>(given->size(), 6)));
    if (named && named->host == where.server_name) *given = at_port(named->port);
  }
  // On a host with several engines, there is no telling whose the usual port is.
  const auto is_here = [&](const Backend& other) { return std::ranges::count(other.addresses, address) > 0; };
  const bool hears_events = route_.policy->strategy == routing::Strategy::kv_aware;
  if (hears_events && where.events.empty() && std::ranges::count_if(backends_, is_here) == 1) {
    where.events = at_port(route_.endpoint->routing.events_port);
    if (where.replay.empty()) where.replay = at_port(route_.endpoint->routing.replay_port);
  }
  return where;
}

void Backends::rebuild() {
  Member member{.endpoint = route_.endpoint};
  Catalogue listed;
  Draft draft{};
  std::set<std::string> enrolled;
  for (const Backend& backend : backends_) {
    for (const std::string& address : backend.addresses) {
      const Whereabouts where = whereabouts_of(backend, address);
      const std::string name = where.address.text();
      if (!enrolled.insert(name).second) continue;
      const Roster::Candidate candidate{name, name, where, [this] { queue_.add(routes_task); }};
      if (!roster_.enrol(route_.pool, candidate, member, listed)) draft.is_whole = false;
    }
  }
  if (enrolled.empty()) member.outage = "no back end's name has an address";
  if (!listed.models.empty()) listed_ = std::make_shared<Catalogue>(std::move(listed));
  member.listed = listed_;
  for (const std::string& model : listed_ ? listed_->models : Strings()) draft.claim(model, route_, {});
  draft.add(route_, member);
  draft.settle();
  draft.directory.fixed = route_;
  route_.pool->update(shared_.settings.rules_for(route_.policy->strategy), {member});
  if (draft.is_whole || shared_.directory.get()) shared_.directory.set(std::move(draft.directory));
  roster_.retire_the_rest(*route_.pool);
}

}  // namespace davit::gateway
