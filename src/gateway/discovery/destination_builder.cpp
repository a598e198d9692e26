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

// False if none of the members is a model server. Otherwise the rest are left out.
bool lead_to_model_servers(std::span<const ServicePods::Member> members, const RouteTableBuilder& builder,
                           Destination& destination) {
  for (const auto& [pod, address] : members) {
    const auto pool = builder.pool_of_model_server.find(pod->key);
    if (pod->endpoint.empty() && pool == builder.pool_of_model_server.end()) continue;
    destination.subset.push_back(replica_id({pod->addresses.front(), address.port}));
    if (destination.backend) continue;
    if (pod->endpoint.empty()) {
      set_pool(pool->second, builder, destination);
    } else {
      set_endpoint({pod->key.ns, pod->endpoint}, builder, destination);
    }
  }
  std::ranges::sort(destination.subset);
  return !destination.subset.empty();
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
  const std::vector<ServicePods::Member> members = pods_.find(key.target.key, port.name);
  if (lead_to_model_servers(members, sources.builder, destination)) return;
  destination.servers = servers_for(members, port.speaks_h2c(), false);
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
