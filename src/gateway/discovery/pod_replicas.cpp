#include "gateway/discovery/pod_replicas.hpp"

#include "base/encoding.hpp"
#include "gateway/discovery/pod_roles.hpp"

namespace davit::gateway {
namespace {

// Each data-parallel rank adds its number to the ports of its events.
ReplicaSpec replica_spec(const api::Pod& pod, std::uint16_t port, size_t rank, const api::Endpoint& endpoint) {
  const api::MetricsSettings& metrics = endpoint.metrics;
  ReplicaSpec spec{.address = {pod.status.pod_ip, port},
                   .metrics_port = metrics.port == 0 || metrics.port == endpoint.port ? port : metrics.port,
                   .metrics_path = metrics.enabled ? percent_encode(metrics.path, "/?=&%:") : "",
                   .transfer = pod.transfer,
                   .revision = revision_of(pod, endpoint.key),
                   .is_known_engine = pod.metadata.label(api::service_label) == api::service_label_value};
  if (metrics.enabled && !metrics.path.starts_with('/')) spec.metrics_path.insert(0, "/");
  const auto zmq_address = [&](std::uint16_t first) {
    return first == 0 ? ""
                      : "tcp://" + http::Address{spec.address.host, static_cast<std::uint16_t>(first + rank)}.text();
  };
  if (strategy_of(endpoint) == routing::Strategy::kv_aware) {
    spec.events = zmq_address(endpoint.routing.events_port);
    spec.replay = zmq_address(endpoint.routing.replay_port);
  }
  return spec;
}

}  // namespace

routing::Strategy strategy_of(const api::Endpoint& endpoint) {
  return routing::parse_strategy(endpoint.routing.strategy).value_or(routing::Strategy::prefix_aware);
}

PodReplicas::PodReplicas(const kube::Client& client, ReplicaRegistry& registry, PodHardware& hardware,
                         const std::string& home_ns, bool is_needed, std::function<void()> on_key)
    : registry_(registry),
      hardware_(hardware),
      keys_(client, kube::only_if(is_needed, {kube::secrets}),
            {.query = {home_ns, std::string(api::engine_key_label)},
             .on_change = [notify = std::move(on_key)](const Json& /*secret*/) { notify(); },
             .index = [](const Json& secret) { return Strings{name_of(secret)}; }}) {}

void PodReplicas::add_hardware(const api::Pod& pod, PoolMember& member) {
  if (owners_.contains(pod.metadata.uid)) return;
  const Hardware hardware = hardware_.of(pod, *member.endpoint);
  owners_[pod.metadata.uid] = {hardware == Hardware() ? nullptr : member.endpoint, hardware};
  member.running += hardware;
}

bool PodReplicas::add(const api::Pod& pod, std::span<const std::uint16_t> ports, const Target& target,
                      bool speaks_h2c) {
  const bool may_have_copy = !pod.engine.key_sources.empty();
  const auto copies = may_have_copy ? keys_.find(api::engine_key_name(pod.metadata.key)) : std::vector<kube::Object>();
  const std::optional<api::EngineAccess> access = api::read_access(pod, copies.empty() ? Json() : *copies.front());
  const std::string& name = pod.metadata.key.name;
  const size_t first = target.member.replicas.size();
  bool all_answered = true;
  for (size_t rank = 0; access && rank < ports.size(); ++rank) {
    ReplicaRegistry::Candidate candidate{
        pod.metadata.uid, ports.size() == 1 ? name : fmt::format("{}:{}", name, ports[rank]),
        replica_spec(pod, ports[rank], rank, *target.member.endpoint), target.on_change};
    candidate.spec.access = *access;
    candidate.spec.speaks_http2 = speaks_h2c;
    all_answered = registry_.add_replica(target.pool, candidate, target.member, target.listed) && all_answered;
  }
  const std::pair<EndpointPtr, Hardware>& whole = owners_[pod.metadata.uid];
  const auto ranks = static_cast<double>(ports.size());
  target.pool->under_lock([&] {
    for (const auto& replica : std::span(target.member.replicas).subspan(first)) {
      replica->hardware = {whole.second.gpus / ranks, whole.second.price / ranks};
      replica->hardware_owner = whole.first;
    }
  });
  return all_answered;
}

}  // namespace davit::gateway
