#include "gateway/discovery/inference_pool_backends.hpp"

#include "api/autoscaling.hpp"

namespace davit::gateway {

template <class T>
kube::CacheOptions<T> InferencePoolBackends::watch_options() const {
  return {.query = {.ns = options_.ns}, .on_change = [this](const T& /*object*/) { options_.on_change(); }};
}

InferencePoolBackends::InferencePoolBackends(const kube::Client& client, RouteTablePublisher& publisher,
                                             PodReplicas& replicas, Options options)
    : publisher_(publisher),
      replicas_(replicas),
      options_(std::move(options)),
      pools_(client, kube::only_if(options_.is_enabled, kube::pool_kinds), watch_options<Json>()),
      companions_(client, kube::only_if(options_.is_enabled, kube::pool_companion_kinds), watch_options<Json>()),
      variants_(client, kube::only_if(options_.is_enabled && options_.watches_variants, {kube::variants}),
                watch_options<Json>()),
      pods_(client, api::keep_serving_fields, [this](const ObjectKey& /*pool*/) { options_.on_change(); }) {}

std::vector<const kube::Informer*> InferencePoolBackends::informers() const {
  return kube::concatenate({pools_.informers(), companions_.informers(), variants_.informers()});
}

void InferencePoolBackends::add_to(RouteTableBuilder& builder) {
  std::map<ObjectKey, std::vector<api::Companion>> companions;
  for (const kube::Object& object : companions_.all()) {
    const api::Companion companion = api::read_companion(*object);
    companions[companion.pool].push_back(companion);
  }
  for (const api::Pool& pool : pools_in_force()) add_pool(pool, companions[pool.key], builder);
  std::erase_if(known_, [&](const auto& entry) {
    const bool is_gone = !builder.table.by_pool_key.contains(entry.first);
    if (is_gone) pods_.release(entry.first);
    return is_gone;
  });
}

// While a pool is moved to the new group, both objects exist, and the new one counts.
std::vector<api::Pool> InferencePoolBackends::pools_in_force() const {
  std::vector<api::Pool> pools;
  for (const kube::Object& object : pools_.all()) pools.push_back(api::read_pool(*object));
  std::set<ObjectKey> moved;
  for (const api::Pool& pool : pools) {
    if (pool.group == api::pool_group) moved.insert(pool.key);
  }
  std::erase_if(pools,
                [&](const api::Pool& pool) { return pool.group != api::pool_group && moved.contains(pool.key); });
  return pools;
}

void InferencePoolBackends::add_pool(const api::Pool& spec, const std::vector<api::Companion>& companions,
                                     RouteTableBuilder& builder) {
  Known& known = known_[spec.key];
  if (!known.pool) known.pool = publisher_.make_pool();
  api::Endpoint endpoint{.key = spec.key,
                         .created = spec.created,
                         .invocation_path = "/invocations",
                         .routing = spec.routing,
                         .metrics = spec.metrics};
  const bool is_autoscaled = adopt_variants(spec, known, endpoint.first_token_target);
  RoutingPolicy policy{strategy_of(endpoint), spec.routing.session_key};
  std::ranges::copy_if(companions, std::back_inserter(policy.companions),
                       [&](const api::Companion& companion) { return companion.pool_group == spec.group; });
  PoolMember member{.endpoint = std::make_shared<api::Endpoint>(std::move(endpoint))};
  const Backend backend{known.pool, member.endpoint, std::make_shared<RoutingPolicy>(std::move(policy))};

  if (const std::optional<api::Pods> pods = pods_.select(spec.key, kube::format_labels(spec.selector))) {
    ModelList listed;
    const PodReplicas::Target target{known.pool, member, listed, options_.on_change};
    for (const api::PodPtr& pod : *pods) {
      if (!replicas_.add(*pod, spec.ports_of(*pod), target)) builder.is_complete = false;
    }
    if (!listed.models.empty()) remember_models(known, std::move(listed), *pods);
    if (pods->empty() && !is_autoscaled) {
      member.outage = fmt::format("the pool {0} selects no pods; see `davit describe inferencepool {0} -n {1}`",
                                  spec.key.name, spec.key.ns);
    }
  } else {
    builder.is_complete = false;
  }
  member.listed = known.listed;

  claim_models(known, backend, member, builder);
  if (is_autoscaled) builder.table.autoscaled.insert(known.pool.get());
  builder.table.by_pool_key[spec.key] = backend;
  if (spec.picker) builder.table.by_picker.emplace(ObjectKey{spec.key.ns, spec.picker->name}, backend);
  builder.add(backend, std::move(member));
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
  for (const api::Companion& companion : backend.policy->companions) {
    for (const api::RewriteRule& rule : companion.rules) {
      for (const std::string& alias : rule.models) {
        builder.claim(alias, backend, std::max(backend.endpoint->created, companion.created), precedence);
      }
    }
  }
}

// A pool that is asleep has no engine to list its models, so a gateway that starts then must be told them. The
// autoscaler notes on each variant the labels of the pods that it would start.
bool InferencePoolBackends::adopt_variants(const api::Pool& spec, Known& known, Duration& first_token_target) const {
  bool has_any = false;
  for (const kube::Object& variant : variants_.all()) {
    const StringMap labels =
        string_map_at(parse_json(annotation_of(*variant, api::pod_labels_annotation)).value_or(Json()));
    if (namespace_of(*variant) != spec.key.ns || spec.selector.empty() ||
        !std::ranges::includes(labels, spec.selector)) {
      continue;
    }
    const WallTime created = parse_time(text_at(*variant, "metadata.creationTimestamp")).value_or(WallClock::now());
    if (known.models.empty()) known.models[text_at(*variant, "spec.modelID")] = std::max(created, spec.created);
    if (!std::exchange(has_any, true)) {
      first_token_target = api::read_scaling_settings(*variant).value_or(api::ScalingSettings()).first_token_target;
    }
  }
  return has_any;
}

}  // namespace davit::gateway
