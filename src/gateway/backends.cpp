#include "gateway/backends.hpp"

#include <algorithm>

namespace davit::gateway {
namespace {

Result<http::Address> address_in(const std::string& text) {
  const http::Url url = TRY(http::parse_url(text.contains("://") ? text : "http://" + text));
  if (url.scheme != "http" || !(url.path.empty() || url.path == "/" || url.path == "/v1" || url.path == "/v1/")) {
    return fail(Code::invalid, "\"{}\" cannot be a back end", text).next_step("write http://HOST:PORT");
  }
  return url.address;
}

Result<std::string> zmq_address(const std::string& text) {
  if (text.starts_with("ipc://")) return text;
  const Result<http::Address> address = http::parse_address(text.starts_with("tcp://") ? text.substr(6) : text);
  if (address && !text.contains('*')) return "tcp://" + address->text();
  return fail(Code::invalid, "\"{}\" cannot be the address of cache events", text).next_step("write tcp://HOST:PORT");
}

}  // namespace

Result<Directory> fixed_directory(const Backends& backends, const Settings& settings, Monitor& monitor) {
  const bool hears_events = backends.policy.strategy == routing::Strategy::kv_aware;
  for (const Strings* given : {&backends.events, &backends.replays}) {
    if (!given->empty() && (given->size() != backends.urls.size() || !hears_events)) {
      return fail(Code::misuse, "--kv-events and --kv-replay go with --strategy kvaware, once for each --backend");
    }
  }
  std::vector<http::Address> addresses;
  for (const std::string& url : backends.urls) addresses.push_back(TRY(address_in(url)));

  Member member{.endpoint = std::make_shared<api::Endpoint>(
                    api::Endpoint{.invocation_path = "/invocations", .limits = backends.limits})};
  for (size_t i = 0; i < addresses.size(); ++i) {
    const http::Address& address = addresses[i];
    Whereabouts where{.address = address, .metrics_port = address.port, .metrics_path = "/metrics"};
    // On a host with several engines, there is no telling whose the usual port is.
    if (!backends.events.empty()) {
      where.events = TRY(zmq_address(backends.events[i]));
    } else if (hears_events && std::ranges::count(addresses, address.host, &http::Address::host) == 1) {
      where.events = "tcp://" + http::Address{address.host, api::RoutingSettings().events_port}.text();
      where.replay = "tcp://" + http::Address{address.host, api::RoutingSettings().replay_port}.text();
    }
    if (!backends.replays.empty()) where.replay = TRY(zmq_address(backends.replays[i]));
    auto replica = TRY(make_replica(address.text(), where));
    member.replicas.push_back(std::move(replica));
  }

  const Route route{std::make_shared<Pool>(), member.endpoint, std::make_shared<Policy>(backends.policy)};
  route.pool->update(settings.rules_for(backends.policy.strategy), {member});
  for (const auto& replica : member.replicas) monitor.watch({route.pool, replica, hears_events});
  return Directory{.fixed = route, .pools = {route}};
}

}  // namespace davit::gateway
