#include "gateway/telemetry/pool_metrics.hpp"

#include <span>

namespace davit::gateway {
namespace {

using metrics::Labels;

struct ReplicaState {
  std::shared_ptr<const Replica> replica;
  Labels labels;
  double is_read = 0;
  double foreign_requests = 0;
  double prefill_rate = 0;
  double step_seconds = 0;
  double cache_tokens = 0;
  double held_tokens = 0;
  double is_exact = 0;
};

struct MemberState {
  EndpointPtr endpoint;
  double in_flight = 0;
  double ready = 0;
  double ejected = 0;
};

struct RoleState {
  Labels labels;
  double waiting = 0;
  double in_flight = 0;
  double ready = 0;
  double ejected = 0;
};

// Without its labels, since this runs under the lock that requests take.
ReplicaState state_of(const std::shared_ptr<Replica>& replica) {
  return {.replica = replica,
          .is_read = replica->report ? 1.0 : 0.0,
          .foreign_requests = replica->foreign_requests,
          .prefill_rate = replica->token_scale() / replica->latency.seconds_per_prefill_token(),
          .step_seconds = replica->latency.seconds_per_step(replica->context_tokens),
          .cache_tokens = replica->prefixes.capacity(),
          .held_tokens = static_cast<double>(replica->kv_blocks.size() * replica->block_size),
          .is_exact = replica->kv_blocks.is_complete() ? 1.0 : 0.0};
}

// Adds their replicas to `replicas`.
std::vector<MemberState> read_members(const Pool& pool, const Labels& pool_labels,
                                      std::vector<ReplicaState>& replicas) {
  std::vector<MemberState> members;
  for (const PoolMember& member : pool.members()) {
    MemberState& state = members.emplace_back(member.endpoint);
    const size_t earlier = replicas.size();
    pool.under_lock([&] {
      for (const auto& replica : member.replicas) {
        ++state.ready;
        state.ejected += replica->health.is_ejected() ? 1 : 0;
        state.in_flight += replica->in_flight;
        replicas.push_back(state_of(replica));
      }
    });
    const ObjectKey& key = member.endpoint->key;
    for (ReplicaState& added : std::span(replicas).subspan(earlier)) {
      added.labels = {{"namespace", key.ns}, {"endpoint", key.name}, {"replica", added.replica->name}};
      if (pool_labels.size() > 2) added.labels.push_back(pool_labels.back());
    }
  }
  return members;
}

RoleState state_of(api::Role role, const Pool& pool, const Labels& pool_labels,
                   const std::vector<MemberState>& members) {
  RoleState state{.labels = pool_labels, .waiting = static_cast<double>(pool.waiting())};
  state.labels.emplace_back("role", api::name_of_role(role));
  for (const MemberState& member : members) {
    state.in_flight += member.in_flight;
    state.ready += member.ready;
    state.ejected += member.ejected;
  }
  return state;
}

void write_roles(const std::vector<RoleState>& roles, metrics::TextEncoder& page) {
  const auto each = [&](std::string_view name, std::string_view help, double RoleState::* value) {
    page.gauge(name, help);
    for (const RoleState& state : roles) page.sample(state.labels, state.*value);
  };
  each("davit_role_replicas", "Replicas of a role that take requests.", &RoleState::ready);
  each("davit_role_replicas_ejected", "Those of them that are avoided after failures.", &RoleState::ejected);
  each("davit_role_requests_in_flight", "Requests that replicas of a role are working on.", &RoleState::in_flight);
  each("davit_role_requests_waiting", "Requests that wait for a replica of a role.", &RoleState::waiting);
}

void write_replicas(const std::vector<ReplicaState>& replicas, metrics::TextEncoder& page) {
  const auto each = [&](std::string_view name, std::string_view help, double ReplicaState::* value) {
    page.gauge(name, help);
    for (const ReplicaState& state : replicas) page.sample(state.labels, state.*value);
  };
  each("davit_replica_metrics_known", "Whether the engine's metrics can be read.", &ReplicaState::is_read);
  each("davit_replica_foreign_requests", "Requests that the engine has from others.", &ReplicaState::foreign_requests);
  each("davit_replica_prefill_tokens_per_second", "As learned.", &ReplicaState::prefill_rate);
  each("davit_replica_step_seconds", "The time between tokens, as learned.", &ReplicaState::step_seconds);
  each("davit_replica_cache_tokens", "The size of its prefix cache, as learned.", &ReplicaState::cache_tokens);
  each("davit_replica_held_tokens", "What its cache events say that it holds.", &ReplicaState::held_tokens);
  each("davit_replica_events_complete", "Whether those events account for its whole cache.", &ReplicaState::is_exact);

  page.counter("davit_replica_faults_total", "What an engine gave that could not be used, or failed to give.");
  for (const ReplicaState& state : replicas) {
    for (const auto& [kind, count] : {std::pair{"metrics", &Replica::bad_metrics},
                                      {"malformed_events", &Replica::bad_events},
                                      {"lost_events", &Replica::lost_events},
                                      {"tokens", &Replica::bad_tokens}}) {
      Labels labels = state.labels;
      labels.emplace_back("kind", kind);
      page.sample(labels, static_cast<double>((*state.replica).*count));
    }
  }
}

}  // namespace

Labels hyperpod_labels(const api::Endpoint& endpoint) {
  return {{"namespace", endpoint.key.ns},
          {"resource_name", endpoint.key.name},
          {"resource_type", "InferenceEndpointConfig"},
          {"model_name", endpoint.model},
          {"model_version", endpoint.model_version}};
}

void write_pools(const RouteTable& table, metrics::TextEncoder& page) {
  std::vector<MemberState> members;
  std::vector<ReplicaState> replicas;
  std::vector<RoleState> roles;
  page.gauge("davit_requests_waiting", "Requests that wait for a replica to free or to start.");
  for (const Backend& backend : table.backends) {
    const api::Endpoint& first = *backend.endpoint;
    Labels labels{{"namespace", first.key.ns}, {"model", first.model}};
    if (first.model.empty() && !table.static_backend) labels.emplace_back("pool", first.key.name);
    page.sample(labels, static_cast<double>(backend.pool->waiting()));
    const std::vector<MemberState> own = read_members(*backend.pool, labels, replicas);
    members.insert(members.end(), own.begin(), own.end());
    if (!backend.prefill_pool) continue;
    roles.push_back(state_of(api::Role::decode, *backend.pool, labels, own));
    roles.push_back(state_of(api::Role::prefill, *backend.prefill_pool, labels,
                             read_members(*backend.prefill_pool, labels, replicas)));
  }
  write_roles(roles, page);
  const auto each = [&](std::string_view name, std::string_view help, double MemberState::* value) {
    page.gauge(name, help);
    for (const MemberState& member : members) {
      const api::Endpoint& endpoint = *member.endpoint;
      page.sample({{"namespace", endpoint.key.ns}, {"endpoint", endpoint.key.name}, {"model", endpoint.model}},
                  member.*value);
    }
  };
  each("davit_requests_in_flight", "Requests that replicas are working on.", &MemberState::in_flight);
  each("davit_replicas", "Replicas that are ready.", &MemberState::ready);
  each("davit_replicas_ejected", "Ready replicas that are avoided after failures.", &MemberState::ejected);
  page.gauge("model_concurrent_requests", "Requests in flight, under HyperPod's name.");
  for (const MemberState& member : members) {
    if (!member.endpoint->model.empty() && member.endpoint->metrics.enabled) {
      page.sample(hyperpod_labels(*member.endpoint), member.in_flight);
    }
  }
  write_replicas(replicas, page);
}

}  // namespace davit::gateway
