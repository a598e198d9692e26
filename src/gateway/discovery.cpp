#include "gateway/discovery.hpp"

#include <algorithm>

#include "api/autoscaling.hpp"
#include "api/pod.hpp"
#include "api/served_names.hpp"
#include "base/log.hpp"
#include "kube/selector.hpp"

namespace davit::gateway {
namespace {

const ObjectKey everything{.name = "routes"};

using kube::only_if;

ObjectKey endpoint_of(const Json& pod) { return {namespace_of(pod), label_of(pod, api::endpoint_label)}; }

// What an engine's list of models depends on.
std::uint64_t engine_hash(const Json& endpoint) {
  return routing::hash(to_text(at(endpoint, "spec.worker")),
                       routing::hash(to_text(at(endpoint, "spec.modelSourceConfig"))));
}

Strings adapters_of(const Member& member) { return member.listed ? member.listed->adapters : Strings(); }

}  // namespace

Discovery::Discovery(const kube::Client& client, Shared& shared, Options options)
    : shared_(shared),
      options_(std::move(options)),
      replicas_(client, options_.home_ns, options_.serves_endpoints || options_.serves_pools,
                [this] { queue_.add(everything); }),
      endpoints_(client, only_if(options_.serves_endpoints, {kube::endpoints}),
                 {.query = {.ns = options_.ns},
                  .on_change = [this](const Json& endpoint) { queue_.add(key_of(endpoint)); },
                  .trim = drop_last_applied,
                  .is_packed = true}),
      pods_(client, only_if(options_.serves_endpoints, {kube::pods}),
            {.query = {options_.ns, std::string(api::endpoint_children_selector)},
             .on_change = [this](const Json& pod) { queue_.add(endpoint_of(pod)); },
             .index = [](const Json& pod) { return Strings{endpoint_of(pod).text()}; },
             .trim = api::trim_serving_pod}),
      served_names_(client, only_if(options_.serves_endpoints, {kube::secrets}),
                    watching({options_.home_ns, std::string(api::served_names_label)}, {})),
      peers_(client, only_if(!options_.peers.labels.empty(), {kube::pods}),
             watching(options_.peers, api::trim_serving_pod)),
      pools_(client, only_if(options_.serves_pools, kube::pool_kinds),
             watching({.ns = options_.ns}, drop_last_applied)),
      companions_(client, only_if(options_.serves_pools, kube::pool_companion_kinds),
                  watching({.ns = options_.ns}, drop_last_applied)),
      variants_(client, only_if(options_.serves_pools && options_.serves_variants, {kube::variants}),
                watching({.ns = options_.ns}, drop_last_applied)),
      selections_(client, api::trim_serving_pod, [this](const ObjectKey& /*pool*/) { queue_.add(everything); }),
      loop_(queue_, {.name = "discovering",
                     .caches = required_caches(),
                     .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) -> Result<> {
                       if (key == everything) rebuild();
                       if (key != everything && !refresh(key)) queue_.add(everything);
                       return {};
                     }}) {
  queue_.add(everything);
}

kube::Cache::Options Discovery::watching(kube::Query query, std::function<void(Json&)> trim) {
  return {.query = std::move(query),
          .on_change = [this](const Json& /*object*/) { queue_.add(everything); },
          .trim = std::move(trim)};
}

kube::Object Discovery::find_endpoint(const ObjectKey& key) const {
  const std::vector<const kube::Cache*> caches = endpoints_.caches();
  return caches.empty() ? nullptr : caches.front()->get(key);
}

std::vector<const kube::Cache*> Discovery::required_caches() const {
  std::vector<const kube::Cache*> all;
  for (const kube::Caches* each :
       {&endpoints_, &pods_, &served_names_, &pools_, &companions_, &variants_, &replicas_.keys()}) {
    std::ranges::copy(each->caches(), std::back_inserter(all));
  }
  return all;
}

void Discovery::rebuild() {
  std::vector<kube::Object> objects = pools_.all();
  // While a pool is moved to the new group, both objects exist, and the new one counts.
  std::set<ObjectKey> moved;
  const auto is_new = [](const kube::Object& pool) {
    return text_at(*pool, "apiVersion").starts_with(api::pool_group);
  };
  for (const kube::Object& pool : objects) {
    if (is_new(pool)) moved.insert(key_of(*pool));
  }
  std::erase_if(objects, [&](const kube::Object& pool) { return !is_new(pool) && moved.contains(key_of(*pool)); });

  Draft draft{};
  draft.directory.find_object = std::bind_front(&Discovery::find_endpoint, this);
  draft.directory.own_namespace = options_.peers.ns;
  std::map<ObjectKey, std::vector<api::Companion>> companions;
  for (const kube::Object& object : companions_.all()) {
    const api::Companion companion = api::read_companion(*object);
    companions[companion.pool].push_back(companion);
  }
  for (KnownEndpoint* endpoint : endpoints_oldest_first()) add_endpoint(*endpoint, draft);
  for (const kube::Object& pool : objects) add_pool(api::read_pool(*pool), companions[key_of(*pool)], draft);
  add_domains(draft.directory);
  shared_.recorder->keep_only([&](const ObjectKey& endpoint) { return draft.capturing.contains(endpoint); });
  const std::set<std::string> conflicts = draft.settle();
  for (const std::string& conflict : conflicts) {
    if (!conflicts_.contains(conflict)) log::warning("{}", conflict);
  }
  conflicts_ = conflicts;

  shared_.gateways = count_gateways();
  for (auto& [pool, plan] : draft.plans) update(plan.route, std::move(plan.members));
  const auto close_if_gone = [&](const std::shared_ptr<Pool>& pool) {
    if (draft.plans.contains(pool.get())) return false;
    pool->update({}, {});
    replicas_.roster().retire_the_rest(*pool);
    return true;
  };
  std::erase_if(endpoint_pools_, [&](const auto& entry) { return close_if_gone(entry.second); });
  std::erase_if(inference_pools_, [&](const auto& entry) {
    if (!draft.directory.by_pool_key.contains(entry.first)) selections_.release(entry.first);
    return close_if_gone(entry.second.pool);
  });
  // A gateway that is starting must not deny a model only because it has yet to hear of it.
  if (draft.is_whole || shared_.directory.get()) shared_.directory.set(std::move(draft.directory));
}

// The first directory must have them all, whether or not their own turns in the queue have come.
std::vector<Discovery::KnownEndpoint*> Discovery::endpoints_oldest_first() {
  for (const kube::Cache* cache : endpoints_.caches()) {
    for (const ObjectKey& key : shared_.directory.get() ? std::vector<ObjectKey>() : cache->keys()) read_endpoint(key);
  }
  std::vector<KnownEndpoint*> all;
  for (auto& [key, known] : known_endpoints_) all.push_back(&known);
  std::ranges::stable_sort(all, {}, [](const KnownEndpoint* known) { return known->member.endpoint->created; });
  return all;
}

void Discovery::add_domains(Directory& directory) const {
  std::map<std::string, http::Identity> identities;
  for (const kube::Object& secret : served_names_.all()) {
    const api::ServedNames names = api::read_served_names(*secret).value_or(api::ServedNames());
    const auto route = directory.by_key.find(names.endpoint);
    if (route == directory.by_key.end()) continue;
    for (const api::Site& site : names.sites) {
      for (const std::string& domain : site.domains) {
        directory.by_domain[domain] = route->second;
        if (!site.key.empty()) identities[domain] = {site.certificate, site.key};
      }
    }
  }
  shared_.certificates->set_named(identities);
}

// True if routes must change with it.
bool Discovery::read_endpoint(const ObjectKey& key) {
  const kube::Object object = find_endpoint(key);
  if (!object) return known_endpoints_.erase(key) > 0;
  KnownEndpoint& known = known_endpoints_[key];
  if (std::exchange(known.version, version_of(*object)) == version_of(*object)) return false;
  known.is_deleting = is_deleting(*object);
  api::Endpoint read = api::read_endpoint(*object);
  known.captures = read.capture.has_value();
  if (known.captures) shared_.recorder->enrol(read);
  const std::string outage = api::outage_of(*object);
  known.member.outage =
      outage.empty() ? ""
                     : fmt::format("the endpoint {0} has no replica, because {1}; see `davit describe iec {0} -n {2}`",
                                   read.key.name, outage, read.key.ns);
  if (const std::uint64_t hash = engine_hash(*object); std::exchange(known.engine_hash, hash) != hash) {
    known.member.listed = nullptr;
  }
  if (known.member.endpoint && *known.member.endpoint == read) return false;
  known.policy = std::make_shared<Policy>(Policy{strategy_of(read), read.routing.session_key});
  known.member.endpoint = std::make_shared<api::Endpoint>(std::move(read));
  return true;
}

// While it has no replica, an endpoint keeps the models that were last listed.
Member Discovery::enrol_pods(KnownEndpoint& known, const std::shared_ptr<Pool>& pool) {
  Member member = known.member;
  const api::Endpoint& endpoint = *member.endpoint;
  Catalogue listed;
  for (const kube::Object& pod : pods_.find(endpoint.key.text())) {
    if (known.is_deleting) break;
    // The pod's own port, since a rollout may be changing the endpoint's.
    const Json::array_t& ports = list_at(*pod, "spec.ports");
    const auto port =
        static_cast<std::uint16_t>(ports.empty() ? endpoint.port : integer_at(ports.front(), "containerPort"));
    replicas_.enrol(*pod, {&port, 1}, {pool, member, listed, [this, key = endpoint.key] { queue_.add(key); }});
  }
  if (!listed.models.empty()) member.listed = known.member.listed = std::make_shared<Catalogue>(std::move(listed));
  return member;
}

// Most changes are to an endpoint's pods or status, and touch no other pool, however many there are.
bool Discovery::refresh(const ObjectKey& key) {
  if (read_endpoint(key)) return false;
  if (!known_endpoints_.contains(key)) return true;
  const auto directory = shared_.directory.get();
  if (!directory || !directory->by_key.contains(key)) return false;
  const Route& route = directory->by_key.at(key);
  std::vector<Member> members = route.pool->members();
  bool has_same_names = true;
  for (Member& member : members) {
    const auto sibling = known_endpoints_.find(member.endpoint->key);
    if (sibling == known_endpoints_.end() || sibling->second.member.endpoint != member.endpoint) return false;
    const Member before = std::exchange(member, enrol_pods(sibling->second, route.pool));
    has_same_names = has_same_names && adapters_of(before) == adapters_of(member);
  }
  const Route oldest{route.pool, members.front().endpoint, route.policy};
  update(oldest, std::move(members));
  return has_same_names;
}

void Discovery::add_endpoint(KnownEndpoint& known, Draft& draft) {
  const api::Endpoint& endpoint = *known.member.endpoint;
  if (known.captures) draft.capturing.insert(endpoint.key);
  std::shared_ptr<Pool>& pool = endpoint_pools_[{endpoint.key.ns, endpoint.model}];
  if (!pool) pool = make_pool();
  const auto oldest = draft.plans.find(pool.get());
  const Route route{pool, known.member.endpoint,
                    oldest != draft.plans.end() ? oldest->second.route.policy : known.policy};

  Member member = enrol_pods(known, pool);
  draft.claim(endpoint.model, route, endpoint.created);
  for (const std::string& adapter : adapters_of(member)) {
    draft.claim(adapter, route, endpoint.created, Draft::Standing::adapter);
  }
  if (!endpoint.endpoint_name.empty()) draft.directory.by_endpoint_name.try_emplace(endpoint.endpoint_name, route);
  draft.directory.by_key[endpoint.key] = route;
  draft.add(route, std::move(member));
}

void Discovery::add_pool(const api::Pool& spec, const std::vector<api::Companion>& companions, Draft& draft) {
  KnownPool& known = inference_pools_[spec.key];
  if (!known.pool) known.pool = make_pool();
  api::Endpoint endpoint{.key = spec.key,
                         .created = spec.created,
                         .invocation_path = "/invocations",
                         .routing = spec.routing,
                         .metrics = spec.metrics};
  const bool is_autoscaled = adopt_variants(spec, known, endpoint.first_token_target);
  Policy policy{strategy_of(endpoint), spec.routing.session_key};
  std::ranges::copy_if(companions, std::back_inserter(policy.companions),
                       [&](const api::Companion& companion) { return companion.pool_group == spec.group; });
  Member member{.endpoint = std::make_shared<api::Endpoint>(std::move(endpoint))};
  const Route route{known.pool, member.endpoint, std::make_shared<Policy>(std::move(policy))};

  const std::optional<std::vector<kube::Object>> pods =
      selections_.select(spec.key, kube::format_labels(spec.selector));
  Catalogue listed;
  draft.is_whole = draft.is_whole && pods;
  for (const kube::Object& pod : pods.value_or(std::vector<kube::Object>())) {
    const PodReplicas::Enrolment enrolment{known.pool, member, listed, [this] { queue_.add(everything); }};
    if (!replicas_.enrol(*pod, spec.ports_of(*pod), enrolment)) draft.is_whole = false;
  }
  // A name that is first heard of now dates from now, whatever the pool's age. At the gateway's start, the pods' is all
  // that is known.
  WallTime since = WallClock::now();
  for (const kube::Object& pod : shared_.directory.get() || !pods ? std::vector<kube::Object>() : *pods) {
    since = std::min(since, parse_time(text_at(*pod, "metadata.creationTimestamp")).value_or(since));
  }
  if (!listed.models.empty()) {
    std::erase_if(known.models, [&](const auto& entry) { return std::ranges::count(listed.models, entry.first) == 0; });
    for (const std::string& model : listed.models) known.models.try_emplace(model, since);
    known.listed = std::make_shared<Catalogue>(std::move(listed));
  }
  member.listed = known.listed;

  const bool is_empty = pods && pods->empty();
  if (is_autoscaled) draft.directory.autoscaled.insert(known.pool.get());
  if (is_empty && !is_autoscaled) {
    member.outage = fmt::format("the pool {0} selects no pods; see `davit describe inferencepool {0} -n {1}`",
                                spec.key.name, spec.key.ns);
  }
  const Draft::Standing standing = member.outage.empty() ? Draft::Standing::firm : Draft::Standing::lapsed;
  const Strings adapters = adapters_of(member);
  for (const auto& [model, first_listed] : known.models) {
    const bool is_adapter = std::ranges::count(adapters, model) > 0;
    draft.claim(model, route, first_listed, is_adapter ? std::max(standing, Draft::Standing::adapter) : standing);
  }
  for (const api::Companion& companion : route.policy->companions) {
    for (const api::RewriteRule& rule : companion.rules) {
      for (const std::string& alias : rule.models) {
        draft.claim(alias, route, std::max(spec.created, companion.created), standing);
      }
    }
  }
  draft.directory.by_pool_key[spec.key] = route;
  if (spec.picker) draft.directory.by_picker.emplace(ObjectKey{spec.key.ns, spec.picker->name}, route);
  draft.add(route, std::move(member));
}

// A pool that is asleep has no engine to list its models, so a gateway that starts then must be told them. The
// autoscaler notes on each variant the labels of the pods that it would start.
bool Discovery::adopt_variants(const api::Pool& spec, KnownPool& known, Duration& first_token_target) const {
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

void Discovery::update(const Route& route, std::vector<Member> members) {
  Pool::Rules rules = shared_.settings.rules_for(route.policy->strategy);
  rules.routing.gateways = shared_.gateways;
  rules.routing.first_token_target = route.endpoint->first_token_target;
  route.pool->update(rules, std::move(members));
  replicas_.roster().retire_the_rest(*route.pool);
}

std::shared_ptr<Pool> Discovery::make_pool() {
  return std::make_shared<Pool>([&bell = shared_.held_bell] { bell.ring(); });
}

std::uint32_t Discovery::count_gateways() const {
  const auto serving =
      std::ranges::count_if(peers_.all(), [](const kube::Object& pod) { return api::is_serving(*pod); });
  return std::max(static_cast<std::uint32_t>(serving), 1U);
}

}  // namespace davit::gateway
