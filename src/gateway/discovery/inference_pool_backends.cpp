#include "gateway/discovery/inference_pool_backends.hpp"

#include "gateway/discovery/pod_roles.hpp"

namespace davit::gateway {

template <class T>
kube::CacheOptions<T> InferencePoolBackends::watch_options() const {
  return {.query = {.ns = options_.ns}, .on_change = [this](const T& /*object*/) { options_.on_change(); }};
}

InferencePoolBackends::InferencePoolBackends(const kube::Client& client, RouteTablePublisher& publisher,
                                             PodReplicas& replicas,
                                             const kube::Caches<api::VariantAutoscaling>& variants, Options options)
    : publisher_(publisher),
      replicas_(replicas),
      variants_(variants),
      options_(std::move(options)),
      pools_(client, kube::only_if(options_.is_enabled, kube::pool_kinds), watch_options<api::InferencePool>()),
      policies_(client, kube::only_if(options_.is_enabled, kube::pool_policy_kinds), watch_options<api::PoolPolicy>()),
      pods_(client, api::keep_serving_fields, [this](const ObjectKey& /*pool*/) { options_.on_change(); }) {}

std::vector<const kube::Informer*> InferencePoolBackends::informers() const {
  return kube::concatenate({pools_.informers(), policies_.informers()});
}

void InferencePoolBackends::add_to(RouteTableBuilder& builder) {
  std::map<ObjectKey, std::vector<api::PoolPolicy>> pool_policies;
  for (const auto& policy : policies_.all()) pool_policies[policy->pool].push_back(*policy);
  for (const auto& pool : pools_in_force()) {
    const ObjectKey& key = pool->metadata.key;
    add_pool(*pool, pool_policies[key], builder);
    builder.pools[key].spec = pool;
  }
  std::erase_if(known_, [&](const auto& entry) {
    const bool is_gone = !builder.table.by_pool_key.contains(entry.first);
    if (is_gone) pods_.release(entry.first);
    return is_gone;
  });
}

// While a pool is moved to the new group, both objects exist, and the new one counts.
std::vector<std::shared_ptr<const api::InferencePool>> InferencePoolBackends::pools_in_force() const {
  std::vector<std::shared_ptr<const api::InferencePool>> pools = pools_.all();
  std::set<ObjectKey> moved;
  for (const auto& pool : pools) {
    if (pool->group == api::pool_group) moved.insert(pool->metadata.key);
  }
  std::erase_if(pools,
                [&](const auto& pool) { return pool->group != api::pool_group && moved.contains(pool->metadata.key); });
  return pools;
}

void InferencePoolBackends::add_pool(const api::InferencePool& spec, const std::vector<api::PoolPolicy>& pool_policies,
                                     RouteTableBuilder& builder) {
  const ObjectKey& key = spec.metadata.key;
  Known& known = known_[key];
  if (!known.pool) known.pool = publisher_.make_pool("pool " + key.text());
  api::Endpoint endpoint{.key = key,
                         .created = spec.metadata.creation_timestamp,
                         .invocation_path = "/invocations",
                         .routing = spec.routing,
                         .metrics = spec.metrics};
  const auto [is_autoscaled, has_prefill_variant] = adopt_variants(spec, known, endpoint);
  const std::optional<api::Pods> pods = pods_.select(key, kube::format_labels(spec.selector));
  if (!has_prefill_variant && !(pods && has_roles(*pods))) {
    known.prefill_pool = nullptr;
  } else if (!known.prefill_pool) {
    known.prefill_pool = publisher_.make_pool("prefill of pool " + key.text());
  }
  if (known.prefill_pool) endpoint.split = spec.split;
  RoutingPolicy policy{strategy_of(endpoint), spec.routing.session_key};
  std::ranges::copy_if(pool_policies, std::back_inserter(policy.pool_policies),
                       [&](const api::PoolPolicy& pool_policy) { return pool_policy.pool_group == spec.group; });
  PoolMember member{.endpoint = std::make_shared<api::Endpoint>(std::move(endpoint))};
  PoolMember prefill = member;
  const Backend backend{known.pool, member.endpoint, std::make_shared<RoutingPolicy>(std::move(policy)),
                        known.prefill_pool};

  if (pods) {
    ModelList listed;
    const bool has_decoders =
        add_pods(spec, *pods, api::Role::decode, {known.pool, member, listed, options_.on_change});
    const bool has_prefill =
        add_pods(spec, *pods, api::Role::prefill, {known.prefill_pool, prefill, listed, options_.on_change});
    if (!has_decoders || !has_prefill) builder.is_complete = false;
    if (!listed.models.empty()) remember_models(known, std::move(listed), *pods);
    if (pods->empty() && !is_autoscaled) {
      member.outage =
          fmt::format("the pool {0} selects no pods; see `davit describe inferencepool {0} -n {1}`", key.name, key.ns);
    }
  } else {
    builder.is_complete = false;
  }
  member.model_list = known.listed;
  note_kind_of_pods(known, member, builder.pools[key]);

  claim_models(known, backend, member, builder);
  if (is_autoscaled) builder.table.autoscaled.insert(known.pool.get());
  builder.table.by_pool_key[key] = backend;
  if (spec.picker) builder.table.by_picker.emplace(ObjectKey{key.ns, spec.picker->name}, backend);
  builder.add(backend, std::move(member));
  if (known.prefill_pool) builder.add_prefill(backend, std::move(prefill));
}

bool InferencePoolBackends::add_pods(const api::InferencePool& spec, const api::Pods& pods, api::Role role,
                                     const PodReplicas::Target& target) {
  bool all_answered = true;
  for (const api::PodPtr& pod : pods) {
    if (pool_role_of(*pod) != role) continue;
    replicas_.add_hardware(*pod, target.member);
    if (!api::is_serving(*pod) || is_follower(*pod)) continue;
    all_answered = replicas_.add(*pod, spec.ports_of(*pod), target, spec.speaks_h2c) && all_answered;
  }
  return all_answered;
}

void InferencePoolBackends::note_kind_of_pods(Known& known, const PoolMember& member,
                                              RouteTableBuilder::PoolFacts& facts) {
  if (!member.replicas.empty()) {
    known.is_ordinary = std::ranges::all_of(member.replicas, [](const auto& each) { return each->is_ordinary.load(); });
  }
  facts.is_ordinary = known.is_ordinary;
  if (!known.is_ordinary) return;
  for (const auto& replica : member.replicas) facts.ordinary_pods.emplace(cut(replica->name, ':').first);
}

// A name that is first heard of now dates from now, whatever the pool's age. At the gateway's start, the pods' is all
// that is known.
void InferencePoolBackends::remember_models(Known& known, ModelList listed, const api::Pods& pods) const {
  WallTime since = WallClock::now();
  if (!publisher_.current()) {
    for (const api::PodPtr& pod : pods) since = std::min(since, pod->metadata.creation_timestamp);
  }
  std::erase_if(known.models, [&](const auto& entry) { return std::ranges::count(listed.models, entry.first) == 0; });
  for (const std::string& model : listed.models) known.models.try_emplace(model, since);
  known.listed = std::make_shared<ModelList>(std::move(listed));
}

void InferencePoolBackends::claim_models(const Known& known, const Backend& backend, const PoolMember& member,
                                         RouteTableBuilder& builder) {
  using enum RouteTableBuilder::Precedence;
  const RouteTableBuilder::Precedence precedence = member.outage.empty() ? declared : unavailable;
  const Strings adapters = member.adapters();
  for (const auto& [model, first_listed] : known.models) {
    const bool is_adapter = std::ranges::count(adapters, model) > 0;
    builder.claim(model, backend, first_listed, is_adapter ? std::max(precedence, adapter) : precedence);
  }
  for (const api::PoolPolicy& pool_policy : backend.policy->pool_policies) {
    for (const api::RewriteRule& rule : pool_policy.rules) {
      for (const std::string& alias : rule.models) {
        builder.claim(alias, backend, std::max(backend.endpoint->created, pool_policy.metadata.creation_timestamp),
                      precedence);
      }
    }
  }
}

// A pool that is asleep has no engine to list its models, so a gateway that starts then must be told them. The
// autoscaler notes on each variant the labels of the pods that it would start.
InferencePoolBackends::Variants InferencePoolBackends::adopt_variants(const api::InferencePool& spec, Known& known,
                                                                      api::Endpoint& endpoint) const {
  Variants found;
  for (const auto& variant : variants_.find(spec.metadata.key.ns)) {
    const api::ObjectMeta& metadata = variant->metadata;
    if (spec.selector.empty()) continue;
    const StringMap labels =
        string_map_at(parse_json(metadata.annotation(api::pod_labels_annotation)).value_or(Json()));
    if (!std::ranges::includes(labels, spec.selector)) continue;
    const WallTime since = std::max(metadata.creation_timestamp, spec.metadata.creation_timestamp);
    if (known.models.empty()) known.models[variant->spec.model] = since;
    found.has_prefill = found.has_prefill || api::role_of({.labels = labels}) == api::Role::prefill;
    if (!std::exchange(found.has_any, true)) {
      const api::ScalingSettings settings = variant->settings.value_or(api::ScalingSettings());
      endpoint.first_token_target = settings.first_token_target;
      endpoint.token_gap_target = settings.token_gap_target;
    }
  }
  return found;
}

}  // namespace davit::gateway
