#include "gateway/discovery/destination_builder.hpp"

namespace davit::gateway {
namespace {

// The port that pickers serve on, which an alpha pool need not name.
constexpr std::uint16_t usual_picker_port = 9002;

std::optional<Backend> backend_at(const std::map<ObjectKey, Backend>& backends, const ObjectKey& key) {
  const auto found = backends.find(key);
  return found == backends.end() ? std::nullopt : std::optional(found->second);
}

void set_pool(const ObjectKey& pool, const RouteTableBuilder& builder, Destination& destination) {
  const auto found = builder.pools.find(pool);
  destination.backend = backend_at(builder.table.by_pool_key, pool);
  destination.is_ordinary = found == builder.pools.end() || found->second.is_ordinary;
}

void set_endpoint(const ObjectKey& endpoint, const RouteTableBuilder& builder, Destination& destination) {
  destination.backend = backend_at(builder.table.by_endpoint_key, endpoint);
  destination.is_ordinary = !destination.backend;
}

// What a pod behind a Service is. Its own labels tell, since a pool's list of its pods may be behind.
struct PodKind {
  // Of the endpoint or the pool whose model server it is; at most one is set.
  std::string endpoint;
  std::string pool;
  // Whether it is new to a pool of ordinary servers, and may yet turn out to be an engine.
  bool is_unproven = false;

  auto operator<=>(const PodKind&) const = default;
};

PodKind kind_of(const gateway_api::PodAddresses& pod, const RouteTableBuilder& builder) {
  if (!pod.endpoint.empty()) return {.endpoint = pod.endpoint};
  PodKind kind;
  const auto& pools = builder.pools;
  for (auto pool = pools.lower_bound({pod.key.ns}); pool != pools.end() && pool->first.ns == pod.key.ns; ++pool) {
    const RouteTableBuilder::PoolFacts& facts = pool->second;
    if (facts.spec->selector.empty() || !std::ranges::includes(pod.labels, facts.spec->selector)) continue;
    if (!facts.is_ordinary) return {.pool = pool->first.name};
    kind.is_unproven = kind.is_unproven || !facts.ordinary_pods.contains(pod.key.name);
  }
  return kind;
}

// Gives `service` a part for each model server among the members, and returns those that are ordinary servers.
std::vector<ServicePods::Member> separate_model_servers(std::span<const ServicePods::Member> members,
                                                        const RouteTableBuilder& builder, Destination& service) {
  std::vector<ServicePods::Member> ordinary;
  std::map<PodKind, std::shared_ptr<Destination>> parts;
  for (const auto& [pod, address] : members) {
    const PodKind kind = kind_of(*pod, builder);
    if (kind == PodKind()) ordinary.push_back({pod, address});
    if (kind.endpoint.empty() && kind.pool.empty()) continue;
    std::shared_ptr<Destination>& part = parts[kind];
    if (!part) {
      part = std::make_shared<Destination>(service.title);
      const auto set_owner = kind.pool.empty() ? set_endpoint : set_pool;
      set_owner({pod->key.ns, kind.endpoint + kind.pool}, builder, *part);
    }
    const std::uint64_t id = replica_id({pod->addresses.front(), address.port});
    part->subset.insert(std::ranges::upper_bound(part->subset, id), id);
    service.parts.push_back(part);
  }
  return ordinary;
}

}  // namespace

std::vector<std::shared_ptr<const Destination>> DestinationBuilder::build(std::span<const gateway_api::BackendKey> keys,
                                                                          const Sources& sources) {
  pods_.forget_questions();
  earlier_servers_ = std::exchange(servers_, {});
  std::vector<std::shared_ptr<const Destination>> destinations;
  for (const gateway_api::BackendKey& key : keys) {
    const auto destination = std::make_shared<Destination>();
    destination->title = key.target.text();
    if (key.target.is_core("Service")) {
      lead_to_service(key, sources, *destination);
    } else {
      lead_to_pool(key.target.key, sources, *destination);
    }
    destinations.push_back(destination);
  }
  for (const auto& [key, server] : std::exchange(earlier_servers_, {})) server->retired = true;
  return destinations;
}

void DestinationBuilder::lead_to_pool(const ObjectKey& pool, const Sources& sources, Destination& destination) {
  set_pool(pool, sources.builder, destination);
  if (destination.backend) destination.picker = find_picker(*sources.builder.pools.at(pool).spec, sources);
}

// A Service that Davit has made leads to its owner, even while that has no pod and must be woken.
void DestinationBuilder::lead_to_service(const gateway_api::BackendKey& key, const Sources& sources,
                                         Destination& destination) {
  const gateway_api::Service& service = *sources.objects.services.at(key.target.key);
  const ObjectKey owner{key.target.key.ns, service.metadata.controller.name};
  if (service.metadata.controller.kind == kube::endpoint_configs.kind) {
    set_endpoint(owner, sources.builder, destination);
  } else if (service.metadata.labels.contains(api::pool_service_label)) {
    set_pool(owner, sources.builder, destination);
  }
  if (destination.backend) return;
  const gateway_api::ServicePort& port = *service.find_port(key.port);
  const std::vector<ServicePods::Member> ordinary =
      separate_model_servers(pods_.find(key.target.key, port.name), sources.builder, destination);
  if (destination.parts.empty()) destination.servers = servers_for(ordinary, port.speaks_h2c(), false);
}

std::optional<ForeignPicker> DestinationBuilder::find_picker(const api::InferencePool& pool, const Sources& sources) {
  if (!pool.picker) return std::nullopt;
  const api::PickerReference& named = *pool.picker;
  const ObjectKey key{pool.metadata.key.ns, named.name};
  const std::uint16_t number = named.port == 0 ? usual_picker_port : static_cast<std::uint16_t>(named.port);
  ForeignPicker picker{.authority = fmt::format("{}.{}.svc:{}", key.name, key.ns, number),
                       .fails_open = named.fails_open};
  const auto service = sources.objects.services.find(key);
  if (!named.is_service() || service == sources.objects.services.end()) return picker;
  if (pods_.leads_to(key, sources.gateway_pods)) return std::nullopt;
  if (const gateway_api::ServicePort* port = service->second->find_port(number)) {
    picker.servers = servers_for(pods_.find(key, port->name), true, !port->speaks_h2c());
  }
  return picker;
}

Servers DestinationBuilder::servers_for(std::span<const ServicePods::Member> members, bool speaks_http2, bool is_tls) {
  Servers servers;
  for (const auto& [pod, address] : members) {
    const ServerKey key{pod->key, address, speaks_http2, is_tls};
    servers_.insert(earlier_servers_.extract(key));
    if (!servers_.contains(key)) {
      const ReplicaSpec spec{.address = address, .access = {.is_tls = is_tls}, .speaks_http2 = speaks_http2};
      const Result<std::shared_ptr<Replica>> made = make_replica(pod->key.name, spec);
      if (!made) continue;
      servers_[key] = *made;
    }
    servers.push_back(servers_.at(key));
  }
  return servers;
}

}  // namespace davit::gateway
