#include "gateway/discovery.hpp"

#include <algorithm>

#include "api/autoscaling.hpp"
#include "api/pod.hpp"
#include "api/served_names.hpp"
#include "base/encoding.hpp"
#include "base/log.hpp"
#include "kube/selector.hpp"

namespace davit::gateway {
namespace {

const Key everything{.name = "routes"};

using kube::only_if;

Strings endpoint_of(const Json& pod) { return {Key{namespace_of(pod), label_of(pod, api::endpoint_label)}.text()}; }

routing::Strategy strategy_of(const api::Endpoint& endpoint) {
  return routing::parse_strategy(endpoint.routing.strategy).value_or(routing::Strategy::prefix_aware);
}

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

void add_missing(Strings& names, const Strings& more) {
  for (const std::string& name : more) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
}

}  // namespace

Discovery::Discovery(const kube::Client& client, Shared& shared, Options options)
    : shared_(shared),
      options_(std::move(options)),
      roster_([this] { queue_.add(everything); }),
      endpoints_(client, only_if(options_.serves_endpoints, {kube::endpoints}),
                 watching({.space = options_.space}, drop_last_applied)),
      pods_(client, only_if(options_.serves_endpoints, {kube::pods}),
            watching({options_.space, std::string(api::endpoint_children_selector)}, api::trim_serving_pod)),
      served_names_(client, only_if(options_.serves_endpoints, {kube::secrets}),
                    watching({options_.home_space, std::string(api::served_names_label)}, {})),
      peers_(client, only_if(!options_.peers.labels.empty(), {kube::pods}),
             watching(options_.peers, api::trim_serving_pod)),
      pools_(client, only_if(options_.serves_pools, kube::pool_kinds),
             watching({.space = options_.space}, drop_last_applied)),
      companions_(client, only_if(options_.serves_pools, kube::pool_companion_kinds),
                  watching({.space = options_.space}, drop_last_applied)),
      variants_(client, only_if(options_.serves_pools && options_.serves_variants, {kube::variants}),
                watching({.space = options_.space}, drop_last_applied)),
      selections_(client, api::trim_serving_pod, [this](const std::string& /*space*/) { queue_.add(everything); }),
      loop_(queue_, {.name = "discovering",
                     .caches = required_caches(),
                     .reconcile = [this](const Key& /*key*/, const std::stop_token& /*stop*/) -> Result<> {
                       rebuild();
                       return {};
                     }}) {
  queue_.add(everything);
}

kube::Cache::Options Discovery::watching(kube::Query query, std::function<void(Json&)> trim) {
  return {.query = std::move(query),
          .on_change = [this](const Json& /*object*/) { queue_.add(everything); },
          .index = endpoint_of,
          .trim = std::move(trim)};
}

std::vector<const kube::Cache*> Discovery::required_caches() const {
  std::vector<const kube::Cache*> all;
  for (const kube::Caches* each : {&endpoints_, &pods_, &served_names_, &pools_, &companions_, &variants_}) {
    std::ranges::copy(each->caches(), std::back_inserter(all));
  }
  return all;
}

void Discovery::rebuild() {
  std::vector<kube::Object> objects = pools_.all();
  // While a pool is moved to the new group, both objects exist, and the new one counts.
  std::set<Key> moved;
  const auto is_new = [](const kube::Object& pool) {
    return text_at(*pool, "apiVersion").starts_with(api::pool_group);
  };
  for (const kube::Object& pool : objects) {
    if (is_new(pool)) moved.insert(key_of(*pool));
  }
  std::erase_if(objects, [&](const kube::Object& pool) { return !is_new(pool) && moved.contains(key_of(*pool)); });
  std::ranges::move(endpoints_.all(), std::back_inserter(objects));
  std::ranges::stable_sort(objects, [](const kube::Object& a, const kube::Object& b) { return is_older(*a, *b); });

  Draft draft{};
  draft.directory.own_namespace = options_.peers.space;
  std::map<Key, std::vector<api::Companion>> companions;
  for (const kube::Object& object : companions_.all()) {
    const api::Companion companion = api::read_companion(*object);
    companions[companion.pool].push_back(companion);
  }
  for (const kube::Object& object : objects) {
    if (text_at(*object, "kind") == kube::endpoints.kind) {
      add_endpoint(object, draft);
    } else {
      add_pool(api::read_pool(*object), companions[key_of(*object)], draft);
    }
  }
  add_domains(draft.directory);
  shared_.recorder->keep_only([&](const Key& endpoint) { return draft.capturing.contains(endpoint); });
  const std::set<std::string> conflicts = draft.settle();
  for (const std::string& conflict : conflicts) {
    if (!conflicts_.contains(conflict)) log::warning("{}", conflict);
  }
  conflicts_ = conflicts;

  const std::uint32_t gateways = count_gateways();
  for (auto& [pool, plan] : draft.plans) {
    Pool::Rules rules = shared_.settings.rules_for(plan.route.policy->strategy);
    rules.routing.gateways = gateways;
    rules.routing.first_token_target = plan.route.endpoint->first_token_target;
    plan.route.pool->update(rules, std::move(plan.members));
  }
  const auto close_if_gone = [&](const std::shared_ptr<Pool>& pool) {
    if (!draft.plans.contains(pool.get())) pool->update({}, {});
    return !draft.plans.contains(pool.get());
  };
  std::erase_if(endpoint_pools_, [&](const auto& entry) { return close_if_gone(entry.second); });
  std::erase_if(inference_pools_, [&](const auto& entry) {
    if (!draft.directory.by_pool_key.contains(entry.first)) selections_.release(entry.first);
    return close_if_gone(entry.second.pool);
  });
  // A gateway that is starting must not deny a model only because it has yet to hear of it.
  if (draft.is_whole || shared_.directory.get()) shared_.directory.set(std::move(draft.directory));
  roster_.retire_the_rest();
  shared_.gateways = gateways;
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

void Discovery::add_endpoint(const kube::Object& stored, Draft& draft) {
  const Json& object = *stored;
  api::Endpoint read = api::read_endpoint(object);
  if (read.capture) {
    draft.capturing.insert(read.key);
    shared_.recorder->enrol(read);
  }
  Member member{.endpoint = std::make_shared<api::Endpoint>(std::move(read))};
  const api::Endpoint& endpoint = *member.endpoint;
  if (const std::string outage = api::outage_of(object); !outage.empty()) {
    member.outage = fmt::format("the endpoint {0} has no replica, because {1}; see `davit describe iec {0} -n {2}`",
                                endpoint.key.name, outage, endpoint.key.space);
  }
  std::shared_ptr<Pool>& pool = endpoint_pools_[{endpoint.key.space, endpoint.model}];
  if (!pool) pool = make_pool();
  const auto oldest = draft.plans.find(pool.get());
  const Route route{pool, member.endpoint,
                    oldest != draft.plans.end()
                        ? oldest->second.route.policy
                        : std::make_shared<Policy>(Policy{strategy_of(endpoint), endpoint.routing.session_key})};

  Catalogue listed;
  for (const kube::Object& pod : is_deleting(object) ? std::vector<kube::Object>() : pods_.find(endpoint.key.text())) {
    // The pod's own port, since a rollout may be changing the endpoint's.
    const Json::array_t& ports = list_at(*pod, "spec.ports");
    const auto port =
        static_cast<std::uint16_t>(ports.empty() ? endpoint.port : integer_at(ports.front(), "containerPort"));
    enrol(*pod, {&port, 1}, pool, member, listed);
  }
  draft.claim(endpoint.model, route, endpoint.created);
  for (const std::string& adapter : listed.adapters) {
    draft.claim(adapter, route, endpoint.created, Draft::Standing::adapter);
  }
  if (!endpoint.endpoint_name.empty()) {
    draft.directory.by_endpoint_name.try_emplace(endpoint.endpoint_name, NamedRoute{route, stored});
  }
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
    if (!enrol(*pod, spec.ports_of(*pod), known.pool, member, listed)) draft.is_whole = false;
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
    known.adapters = listed.adapters;
  }

  const bool is_empty = pods && pods->empty();
  if (is_autoscaled) draft.directory.autoscaled.insert(known.pool.get());
  if (is_empty && !is_autoscaled) {
    member.outage = fmt::format("the pool {0} selects no pods; see `davit describe inferencepool {0} -n {1}`",
                                spec.key.name, spec.key.space);
  }
  const Draft::Standing standing = member.outage.empty() ? Draft::Standing::firm : Draft::Standing::lapsed;
  for (const auto& [model, first_listed] : known.models) {
    const bool is_adapter = std::ranges::count(known.adapters, model) > 0;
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
  if (spec.picker) draft.directory.by_picker.emplace(Key{spec.key.space, spec.picker->name}, route);
  draft.add(route, std::move(member));
}

// A pool that is asleep has no engine to list its models, so a gateway that starts then must be told them. The
// autoscaler notes on each variant the labels of the pods that it would start.
bool Discovery::adopt_variants(const api::Pool& spec, KnownPool& known, Duration& first_token_target) const {
  bool has_any = false;
  for (const kube::Object& variant : variants_.all()) {
    const StringMap labels =
        string_map_at(parse_json(annotation_of(*variant, api::pod_labels_annotation)).value_or(Json()));
    if (namespace_of(*variant) != spec.key.space || spec.selector.empty() ||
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

// Adds a serving pod's replicas to the member, and their models to the list. False if some engine has yet to answer.
bool Discovery::enrol(const Json& pod, std::span<const std::uint16_t> ports, const std::shared_ptr<Pool>& pool,
                      Member& member, Catalogue& listed) {
  bool all_answered = true;
  for (size_t rank = 0; rank < ports.size() && api::is_serving(pod); ++rank) {
    const std::string name = ports.size() == 1 ? name_of(pod) : fmt::format("{}:{}", name_of(pod), ports[rank]);
    const Roster::Entry entry =
        roster_.enrol(pool, pod, name, whereabouts_of(pod, ports[rank], rank, *member.endpoint));
    if (entry.replica && !entry.catalogue) all_answered = false;
    if (!entry.catalogue) continue;
    member.replicas.push_back(entry.replica);
    add_missing(listed.models, entry.catalogue->models);
    add_missing(listed.adapters, entry.catalogue->adapters);
  }
  return all_answered;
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
