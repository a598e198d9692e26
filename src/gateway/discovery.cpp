#include "gateway/discovery.hpp"

#include <algorithm>

#include "api/pod.hpp"
#include "base/encoding.hpp"
#include "base/log.hpp"

namespace davit::gateway {
namespace {

const Key everything{.name = "routes"};

std::vector<kube::Resource> only_if(bool wanted, std::vector<kube::Resource> kinds) {
  return wanted ? std::move(kinds) : std::vector<kube::Resource>();
}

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

// A directory in the making.
struct Discovery::Draft {
  struct Plan {
    Route route;
    std::vector<Member> members;
  };

  // By their pools.
  std::map<Key, std::vector<api::Companion>> companions;
  Directory directory;
  std::map<const Pool*, Plan> plans;
  // An adapter's name is only its engine's word, so it yields to any model's.
  std::vector<std::pair<std::string, Route>> adapters;
  // False while some pod has yet to be listed, or some engine to be asked for its models.
  bool is_whole = true;

  void claim(const std::string& model, const Route& route) {
    std::vector<Route>& routes = directory.by_model[model];
    if (std::ranges::count(routes, route.pool, &Route::pool) == 0) routes.push_back(route);
  }

  void add(const Route& route, Member member, const Catalogue& listed) {
    const auto [plan, is_new] = plans.try_emplace(route.pool.get(), route);
    if (is_new) directory.pools.push_back(route);
    plan->second.members.push_back(std::move(member));
    for (const std::string& adapter : listed.adapters) adapters.emplace_back(adapter, plan->second.route);
  }
};

Discovery::Discovery(const kube::Client& client, Shared& shared, Options options)
    : shared_(shared),
      options_(std::move(options)),
      roster_([this] { queue_.add(everything); }),
      endpoints_(client, only_if(options_.serves_endpoints, {kube::endpoints}),
                 watching({.space = options_.space}, drop_last_applied)),
      pods_(client, only_if(options_.serves_endpoints, {kube::pods}),
            watching({options_.space, std::string(api::endpoint_children_selector)}, api::trim_serving_pod)),
      peers_(client, only_if(!options_.peers.labels.empty(), {kube::pods}),
             watching(options_.peers, api::trim_serving_pod)),
      pools_(client, only_if(options_.serves_pools, kube::pool_kinds),
             watching({.space = options_.space}, drop_last_applied)),
      companions_(client, only_if(options_.serves_pools, kube::pool_companion_kinds),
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
  for (const kube::Caches* each : {&endpoints_, &pods_, &pools_, &companions_}) {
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

  Draft draft;
  for (const kube::Object& object : companions_.all()) {
    const api::Companion companion = api::read_companion(*object);
    draft.companions[companion.pool].push_back(companion);
  }
  for (const kube::Object& object : objects) {
    text_at(*object, "kind") == kube::endpoints.kind ? add_endpoint(*object, draft)
                                                     : add_pool(api::read_pool(*object), draft);
  }
  for (const auto& [adapter, route] : draft.adapters) draft.claim(adapter, route);

  const std::uint32_t gateways = count_gateways();
  for (auto& [pool, plan] : draft.plans) {
    Pool::Rules rules = shared_.settings.rules_for(plan.route.policy->strategy);
    rules.routing.gateways = gateways;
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
  report_shadowed(draft.directory);
  // A gateway that is starting must not deny a model only because it has yet to hear of it.
  if (draft.is_whole || shared_.directory.get()) shared_.directory.set(std::move(draft.directory));
  roster_.retire_the_rest();
  shared_.gateways = gateways;
}

void Discovery::add_endpoint(const Json& object, Draft& draft) {
  Member member{.endpoint = std::make_shared<api::Endpoint>(api::read_endpoint(object))};
  const api::Endpoint& endpoint = *member.endpoint;
  if (const std::string outage = api::outage_of(object); !outage.empty()) {
    member.outage = fmt::format("the endpoint {0} has no replica, because {1}; see `davit describe iec {0} -n {2}`",
                                endpoint.key.name, outage, endpoint.key.space);
  }
  std::shared_ptr<Pool>& pool = endpoint_pools_[{endpoint.key.space, endpoint.model}];
  if (!pool) pool = std::make_shared<Pool>();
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
  draft.claim(endpoint.model, route);
  if (!endpoint.endpoint_name.empty()) draft.directory.by_endpoint_name.try_emplace(endpoint.endpoint_name, route);
  draft.directory.by_key[endpoint.key] = route;
  draft.add(route, std::move(member), listed);
}

void Discovery::add_pool(const api::Pool& spec, Draft& draft) {
  KnownPool& known = inference_pools_[spec.key];
  Member member{.endpoint = std::make_shared<api::Endpoint>(api::Endpoint{.key = spec.key,
                                                                          .created = spec.created,
                                                                          .invocation_path = "/invocations",
                                                                          .routing = spec.routing,
                                                                          .metrics = spec.metrics})};
  Policy policy{strategy_of(*member.endpoint), spec.routing.session_key};
  std::ranges::copy_if(draft.companions[spec.key], std::back_inserter(policy.companions),
                       [&](const api::Companion& companion) { return companion.pool_group == spec.group; });
  const Route route{known.pool, member.endpoint, std::make_shared<Policy>(std::move(policy))};

  const std::optional<std::vector<kube::Object>> pods = selections_.select(spec.key, spec.selector);
  Catalogue listed;
  draft.is_whole = draft.is_whole && pods;
  for (const kube::Object& pod : pods.value_or(std::vector<kube::Object>())) {
    if (!enrol(*pod, spec.ports_of(*pod), known.pool, member, listed)) draft.is_whole = false;
  }
  if (!listed.models.empty()) known.catalogue = listed;
  if (pods && pods->empty()) {
    member.outage = fmt::format("the pool {0} selects no pods; see `davit describe inferencepool {0} -n {1}`",
                                spec.key.name, spec.key.space);
  }

  for (const std::string& model : known.catalogue.models) {
    if (std::ranges::count(known.catalogue.adapters, model) == 0) draft.claim(model, route);
  }
  for (const api::Companion& companion : route.policy->companions) {
    for (const api::RewriteRule& rule : companion.rules) {
      for (const std::string& alias : rule.models) draft.claim(alias, route);
    }
  }
  draft.directory.by_pool_key[spec.key] = route;
  if (spec.picker) draft.directory.by_picker.emplace(Key{spec.key.space, spec.picker->name}, route);
  draft.add(route, std::move(member), known.catalogue);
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

std::uint32_t Discovery::count_gateways() const {
  const auto serving =
      std::ranges::count_if(peers_.all(), [](const kube::Object& pod) { return api::is_serving(*pod); });
  return std::max(static_cast<std::uint32_t>(serving), 1U);
}

// Only a gateway knows which models a pool's engines list, so no condition can say this.
void Discovery::report_shadowed(const Directory& directory) {
  std::set<std::string> complaints;
  for (const auto& [model, routes] : directory.by_model) {
    for (const Route& route : std::span(routes).subspan(1)) {
      if (!route.endpoint->model.empty()) continue;
      const Key& key = route.endpoint->key;
      complaints.insert(
          fmt::format("{}: the model {} was claimed earlier by {}; call this pool below /namespaces/{}/pools/{}/",
                      key.text(), printable(model), routes.front().endpoint->key.text(), key.space, key.name));
    }
  }
  for (const std::string& complaint : complaints) {
    if (!complaints_.contains(complaint)) log::warning("{}", complaint);
  }
  complaints_ = std::move(complaints);
}

}  // namespace davit::gateway
