#include "gateway/pod_replicas.hpp"

#include "api/pod.hpp"
#include "base/encoding.hpp"

namespace davit::gateway {
namespace {

// Each data-parallel rank adds its number to the ports of its events.
Whereabouts whereabouts_of(const Json& pod, std::uint16_t port, size_t rank, const api::Endpoint& endpoint) {
  const api::EngineMetrics& metrics = endpoint.metrics;
  Whereabouts where{.address = {text_at(pod, "status.podIP"), port},
                    .metrics_port = metrics.port == 0 || metrics.port == endpoint.port ? port : metrics.port,
                    .metrics_path = metrics.enabled ? percent_encode(metrics.path, "/?=&%:") : ""};
  if (metrics.enabled && !metrics.path.starts_with('/')) where.metrics_path.insert(0, "/");
  const auto zmq_address = [&](std::uint16_t first) {
    return first == 0 ? ""
                      : "tcp://" + http::Address{where.address.host, static_cast<std::uint16_t>(first + rank)}.text();
  };
  if (strategy_of(endpoint) == routing::Strategy::kv_aware) {
    where.events = zmq_address(endpoint.routing.events_port);
    where.replay = zmq_address(endpoint.routing.replay_port);
  }
  return where;
}

}  // namespace

routing::Strategy strategy_of(const api::Endpoint& endpoint) {
  return routing::parse_strategy(endpoint.routing.strategy).value_or(routing::Strategy::prefix_aware);
}

PodReplicas::PodReplicas(const kube::Client& client, const std::string& home_ns, bool is_needed,
                         std::function<void()> on_key)
    : keys_(client, kube::only_if(is_needed, {kube::secrets}),
            {.query = {home_ns, std::string(api::engine_key_label)},
             .on_change = [notify = std::move(on_key)](const Json& /*secret*/) { notify(); },
             .index = [](const Json& secret) { return Strings{name_of(secret)}; }}) {}

bool PodReplicas::enrol(const Json& pod, std::span<const std::uint16_t> ports, const Enrolment& enrolment) {
  if (!api::is_serving(pod)) return true;
  const bool may_have_copy = at(pod, "spec.access").contains("sources");
  const auto copies = may_have_copy ? keys_.find(api::engine_key_name(key_of(pod))) : std::vector<kube::Object>();
  const std::optional<api::EngineAccess> access = api::read_access(pod, copies.empty() ? Json() : *copies.front());
  bool all_answered = true;
  for (size_t rank = 0; access && rank < ports.size(); ++rank) {
    Roster::Candidate candidate{
        uid_of(pod), ports.size() == 1 ? name_of(pod) : fmt::format("{}:{}", name_of(pod), ports[rank]),
        whereabouts_of(pod, ports[rank], rank, *enrolment.member.endpoint), enrolment.on_change};
    candidate.where.access = *access;
    all_answered = roster_.enrol(enrolment.pool, candidate, enrolment.member, enrolment.listed) && all_answered;
  }
  return all_answered;
}

}  // namespace davit::gateway
