#include "gateway/discovery/endpoint_backends.hpp"

#include "api/handover.hpp"
#include "api/served_names.hpp"
#include "api/start_report.hpp"
#include "gateway/discovery/pod_roles.hpp"

namespace davit::gateway {
namespace {

ObjectKey endpoint_of(const api::Pod& pod) { return {pod.metadata.key.ns, api::endpoint_name_of(pod.metadata)}; }

std::string explain_outage(const ObjectKey& endpoint, const std::string& cause) {
  if (cause.empty()) return {};
  return fmt::format("the endpoint {0} has no replica, because {1}; see `davit describe iec {0} -n {2}`", endpoint.name,
                     cause, endpoint.ns);
}

// The pod's own, since a rollout may be changing the endpoint's.
std::uint16_t serving_port(const api::Pod& pod, const api::Endpoint& endpoint) {
  for (const api::Container& container : pod.spec.containers) {
    if (!container.ports.empty()) return container.ports.front().container_port;
  }
  return endpoint.port;
}

// A pod from before the annotation takes none, and once the rollout has failed no other is coming.
Strings failed_adapters_of(const api::Pod& pod, const api::Endpoint& endpoint, bool has_rollout_failed) {
  const std::string& stated = pod.metadata.annotation(api::failed_adapters_annotation);
  const bool takes_none = has_rollout_failed && pod.metadata.label(api::adapters_label).empty();
  Strings ids;
  for (const api::Adapter& adapter : endpoint.adapters.items) {
    if (takes_none || stated.contains(adapter.id)) ids.push_back(adapter.id);
  }
  return ids;
}

// One that has left the endpoint's list is no model, though engines keep it for a while.
Strings adapters_to_claim(const PoolMember& member) {
  const api::AdapterList& declared = member.endpoint->adapters;
  Strings names = member.adapters();
  if (member.model_list && declared.problem.empty()) {
    for (const LoadedAdapter& loaded : member.model_list->loaded) std::erase(names, loaded.name);
  }
  for (const api::Adapter& adapter : declared.items) names.push_back(adapter.name);
  return names;
}

}  // namespace

EndpointBackends::EndpointBackends(const kube::Client& client, RouteTablePublisher& publisher, PodReplicas& replicas,
                                   Options options)
    : publisher_(publisher),
      replicas_(replicas),
      options_(std::move(options)),
      endpoints_(
          client, kube::only_if(options_.is_enabled, {kube::endpoint_configs}),
          {.query = {.ns = options_.ns},
           .on_change =
               [this](const api::ServedEndpoint& endpoint) { options_.on_endpoint_change(endpoint.metadata.key); },
           .is_packed = true}),
      pods_(client, kube::only_if(options_.is_enabled, {kube::pods}),
            {.query = {options_.ns, std::string(api::endpoint_children_selector)},
             .on_change = [this](const api::Pod& pod) { options_.on_endpoint_change(endpoint_of(pod)); },
             .index = [](const api::Pod& pod) { return Strings{endpoint_of(pod).text()}; },
             .trim = api::keep_serving_fields}),
      served_names_(client, kube::only_if(options_.is_enabled, {kube::secrets}),
                    {.query = {options_.home_ns, std::string(api::served_names_label)},
                     .on_change = [this](const Json& /*secret*/) { options_.on_change(); }}) {}

std::vector<const kube::Informer*> EndpointBackends::informers() const {
  return kube::concatenate({endpoints_.informers(), pods_.informers(), served_names_.informers()});
}

void EndpointBackends::add_to(RouteTableBuilder& builder) {
  const std::vector<Known*> all = oldest_first();
  // The endpoints that share a pool share its prefill pool too, even those that are older than any with roles.
  auto earlier = std::exchange(prefill_pools_, {});
  for (Known* known : all) {
    known->has_roles = needs_roles(*known);
    if (!known->has_roles) continue;
    const ObjectKey model{known->member.endpoint->key.ns, known->member.endpoint->model};
    if (!earlier[model]) earlier[model] = publisher_.make_pool("prefill of model " + model.text());
    prefill_pools_[model] = earlier[model];
  }
  for (Known* known : all) add_endpoint(*known, builder);
  add_domains(builder.table);
  builder.table.find_endpoint = [this](const ObjectKey& key) { return endpoints_.get(key); };
  std::erase_if(pools_, [&](const auto& entry) { return !builder.updates.contains(entry.second.get()); });
  options_.recorder.keep_only([this](const ObjectKey& key) { return known_.contains(key) && known_.at(key).captures; });
}

bool EndpointBackends::refresh(const ObjectKey& key) {
  if (read(key)) return false;
  if (!known_.contains(key)) return true;
  const auto table = publisher_.current();
  if (!table || !table->by_endpoint_key.contains(key)) return false;

  const Backend& backend = table->by_endpoint_key.at(key);
  RouteTableBuilder::PoolUpdate change{backend, backend.pool->members()};
  bool has_same_names = true;
  for (PoolMember& member : change.members) {
    const auto sibling = known_.find(member.endpoint->key);
    if (sibling == known_.end() || sibling->second.member.endpoint != member.endpoint) return false;
    Known& known = sibling->second;
    if (known.has_roles != needs_roles(known)) return false;
    const PoolMember before = std::exchange(member, with_replicas(known, api::Role::decode, backend.pool));
    has_same_names = has_same_names && adapters_to_claim(before) == adapters_to_claim(member);
    if (!known.has_roles) continue;
    change.prefill_members.push_back(with_replicas(known, api::Role::prefill, backend.prefill_pool));
  }
  change.backend.endpoint = change.members.front().endpoint;
  publisher_.update(std::move(change));
  return has_same_names;
}

// The first table must have them all, whether or not their own turns in the queue have come.
std::vector<EndpointBackends::Known*> EndpointBackends::oldest_first() {
  if (!publisher_.current()) {
    for (const auto* cache : endpoints_.caches()) {
      for (const ObjectKey& key : cache->keys()) read(key);
    }
  }
  std::vector<Known*> all;
  for (auto& [key, known] : known_) all.push_back(&known);
  std::ranges::stable_sort(all, {}, [](const Known* known) { return known->member.endpoint->created; });
  return all;
}

bool EndpointBackends::read(const ObjectKey& key) {
  const auto object = endpoints_.get(key);
  if (!object) return known_.erase(key) > 0;
  Known& known = known_[key];
  const std::string& version = object->metadata.resource_version;
  if (std::exchange(known.version, version) == version) return false;

  known.is_deleting = object->metadata.is_deleting();
  known.has_failed = object->description.state == "DeploymentFailed";
  api::Endpoint endpoint = object->endpoint;
  known.lends_role = !endpoint.split && api::role_of(object->metadata) != api::Role::both;
  known.captures = endpoint.capture.has_value();
  if (known.captures) options_.recorder.add_endpoint(endpoint);
  known.member.outage = explain_outage(key, object->outage);
  known.member.start.usual = api::last_full_start(object->description.conditions);
  if (std::exchange(known.engine_hash, object->engine_hash) != object->engine_hash) known.member.model_list = nullptr;
  if (known.member.endpoint && *known.member.endpoint == endpoint) return false;
  known.policy = std::make_shared<RoutingPolicy>(RoutingPolicy{strategy_of(endpoint), endpoint.routing.session_key});
  known.member.endpoint = std::make_shared<api::Endpoint>(std::move(endpoint));
  return true;
}

bool EndpointBackends::needs_roles(const Known& known) const {
  const api::Endpoint& endpoint = *known.member.endpoint;
  return endpoint.split || (!known.lends_role && has_roles(pods_.find(endpoint.key.text())));
}

api::Pods EndpointBackends::pods_to_use(Known& known, api::Role role, api::Pods pods) const {
  const api::Endpoint& endpoint = *known.member.endpoint;
  std::erase_if(pods, [&](const api::PodPtr& pod) { return known.is_deleting || is_follower(*pod); });
  const std::optional<api::Handover> handover = api::find_handover(pods, WallClock::now());
  if (!handover) {
    known.handovers.erase(role);
    std::erase_if(pods, [](const api::PodPtr& pod) { return !api::is_serving(*pod); });
    return pods;
  }
  const http::Address address{handover->evicted->status.pod_ip, serving_port(*handover->evicted, endpoint)};
  std::unique_ptr<HeldConnection>& held = known.handovers[role];
  if (!held || held->address() != address) {
    held = std::make_unique<HeldConnection>(address, handover->until,
                                            std::bind_front(options_.on_endpoint_change, endpoint.key));
  }
  return held->has_ended() ? api::Pods() : api::Pods{handover->evicted};
}

// While it has no replica, an endpoint keeps the models that were last listed.
PoolMember EndpointBackends::with_replicas(Known& known, api::Role role, const std::shared_ptr<Pool>& pool) {
  PoolMember member = known.member;
  const api::Endpoint& endpoint = *member.endpoint;
  api::Pods pods = pods_.find(endpoint.key.text());
  member.start.note_pods(pods);
  std::erase_if(pods, [&](const api::PodPtr& pod) { return known.has_roles && pool_role_of(*pod) != role; });
  for (const api::PodPtr& pod : pods) replicas_.add_hardware(*pod, member);
  ModelList listed;
  for (const api::PodPtr& pod : pods_to_use(known, role, std::move(pods))) {
    const std::uint16_t port = serving_port(*pod, endpoint);
    const size_t earlier = member.replicas.size();
    replicas_.add(*pod, {&port, 1}, {pool, member, listed, std::bind_front(options_.on_endpoint_change, endpoint.key)});
    if (member.replicas.size() == earlier) continue;
    Strings failed = failed_adapters_of(*pod, endpoint, known.has_failed);
    pool->under_lock([&] { member.replicas.back()->failed_adapters.swap(failed); });
  }
  if (role == api::Role::decode && !listed.models.empty()) {
    member.model_list = known.member.model_list = std::make_shared<ModelList>(std::move(listed));
  }
  return member;
}

void EndpointBackends::add_endpoint(Known& known, RouteTableBuilder& builder) {
  const api::Endpoint& endpoint = *known.member.endpoint;
  std::shared_ptr<Pool>& pool = pools_[{endpoint.key.ns, endpoint.model}];
  if (!pool) pool = publisher_.make_pool(fmt::format("model {}/{}", endpoint.key.ns, endpoint.model));
  const auto oldest = builder.updates.find(pool.get());
  const auto prefill = prefill_pools_.find({endpoint.key.ns, endpoint.model});
  const Backend backend{pool, known.member.endpoint,
                        oldest != builder.updates.end() ? oldest->second.backend.policy : known.policy,
                        prefill != prefill_pools_.end() ? prefill->second : nullptr};

  PoolMember member = with_replicas(known, api::Role::decode, pool);
  builder.claim(endpoint.model, backend, endpoint.created);
  for (const std::string& adapter : adapters_to_claim(member)) {
    builder.claim(adapter, backend, endpoint.created, RouteTableBuilder::Precedence::adapter);
  }
  if (!endpoint.endpoint_name.empty()) builder.table.by_endpoint_name.try_emplace(endpoint.endpoint_name, backend);
  builder.table.by_endpoint_key[endpoint.key] = backend;
  builder.add(backend, std::move(member));
  if (known.has_roles) builder.add_prefill(backend, with_replicas(known, api::Role::prefill, backend.prefill_pool));
}

void EndpointBackends::add_domains(RouteTable& table) const {
  std::map<std::string, http::Identity> identities;
  for (const kube::Object& secret : served_names_.all()) {
    const api::ServedNames names = api::read_served_names(*secret).value_or(api::ServedNames());
    const auto backend = table.by_endpoint_key.find(names.endpoint);
    if (backend == table.by_endpoint_key.end()) continue;
    for (const api::ServedCertificate& served : names.certificates) {
      for (const std::string& domain : served.domains) {
        table.by_domain[domain] = backend->second;
        if (!served.key.empty()) identities[domain] = {served.certificate, served.key};
      }
    }
  }
  options_.certificates.set_named(identities);
}

}  // namespace davit::gateway
