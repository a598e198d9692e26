#include "gateway/discovery.hpp"

#include <algorithm>

#include "api/pod.hpp"

namespace davit::gateway {
namespace {

const Key everything{.name = "routes"};

void trim_pod(Json& pod) {
  const Json::array_t& containers = list_at(pod, "spec.containers");
  const Json ports = containers.empty() ? Json() : at(containers.front(), "ports");
  pod["spec"] = {{"ports", ports}};
  pod["status"] = {{"podIP", text_at(pod, "status.podIP")}, {"conditions", Json::array({condition_of(pod, "Ready")})}};
}

// The pod's own port, since a rollout may be changing the endpoint's.
http::Address address_of(const Json& pod, const api::Endpoint& endpoint) {
  const Json::array_t& ports = list_at(pod, "spec.ports");
  const std::int64_t port = ports.empty() ? endpoint.port : integer_at(ports.front(), "containerPort");
  return {text_at(pod, "status.podIP"), static_cast<std::uint16_t>(port)};
}

// Empty if the engine knows the model by the endpoint's name, or does not say.
std::string name_in(const Json& listing, const std::string& model) {
  const Json::array_t& models = list_at(listing, "data");
  return models.empty() || !find_item(models, "id", model).is_null() ? "" : text_at(models.front(), "id");
}

}  // namespace

Discovery::Discovery(const kube::Client& client, Shared& shared, Options options)
    : shared_(shared),
      options_(std::move(options)),
      engine_models_([this](const Key& /*pod*/) { queue_.add(everything); }),
      endpoints_(client, kube::endpoints,
                 {.query = {.space = options_.space},
                  .on_change = [this](const Json& /*object*/) { queue_.add(everything); },
                  .trim = [](Json& object) { object["metadata"].erase("annotations"); }}),
      pods_(client, kube::pods,
            {.query = {.space = options_.space, .labels = std::string(api::endpoint_children_selector)},
             .on_change = [this](const Json& /*pod*/) { queue_.add(everything); },
             .index =
                 [](const Json& pod) {
                   return Strings{Key{namespace_of(pod), label_of(pod, api::endpoint_label)}.text()};
                 },
             .trim = trim_pod}),
      peers_(options_.peers.labels.empty()
                 ? nullptr
                 : std::make_unique<kube::Cache>(
                       client, kube::pods,
                       kube::Cache::Options{.query = options_.peers,
                                            .on_change = [this](const Json& /*pod*/) { queue_.add(everything); },
                                            .trim = trim_pod})),
      loop_(queue_, {.name = "discovering",
                     .caches = {&endpoints_, &pods_},
                     .reconcile = [this](const Key& /*key*/, const std::stop_token& /*stop*/) -> Result<> {
                       rebuild();
                       return {};
                     }}) {
  queue_.add(everything);
}

bool Discovery::uses(const std::string& pod_uid) const {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = in_use_.equal_range(pod_uid);
  return std::any_of(first, last, [](const auto& entry) { return !entry.second.expired(); });
}

void Discovery::rebuild() {
  std::vector<kube::Object> objects = endpoints_.all();
  std::ranges::sort(objects, [](const kube::Object& a, const kube::Object& b) { return is_older(*a, *b); });

  Directory directory;
  KnownPods found;
  std::map<Key, std::vector<Member>> members;
  for (const kube::Object& object : objects) {
    Member member = describe(*object, found);
    const api::Endpoint& endpoint = *member.endpoint;
    const Key pool_key{endpoint.key.space, endpoint.model};
    std::shared_ptr<Pool>& pool = pools_[pool_key];
    if (!pool) pool = std::make_shared<Pool>();
    const Route route{pool, member.endpoint};
    if (!members.contains(pool_key)) directory.by_model[endpoint.model].push_back(route);
    if (!endpoint.endpoint_name.empty()) directory.by_endpoint_name.try_emplace(endpoint.endpoint_name, route);
    directory.by_key[endpoint.key] = route;
    members[pool_key].push_back(std::move(member));
  }

  const std::uint32_t gateways = count_gateways();
  for (const auto& [key, pool] : pools_) {
    std::vector<Member>& own = members[key];
    const auto strategy = routing::parse_strategy(own.empty() ? "" : own.front().endpoint->strategy);
    pool->update({strategy.value_or(routing::Strategy::prefix_aware), gateways, shared_.settings.max_held}, own);
  }
  std::erase_if(pools_, [&](const auto& entry) { return members[entry.first].empty(); });
  shared_.directory.set(std::move(directory));
  retire_all_but(std::move(found));
  shared_.gateways = gateways;
}

std::uint32_t Discovery::count_gateways() const {
  if (!peers_) return 1;
  const auto serving =
      std::ranges::count_if(peers_->all(), [](const kube::Object& pod) { return api::is_serving(*pod); });
  return std::max(static_cast<std::uint32_t>(serving), 1U);
}

Member Discovery::describe(const Json& object, KnownPods& found) {
  Member member{.endpoint = std::make_shared<api::Endpoint>(api::read_endpoint(object)),
                .outage = api::outage_of(object)};
  for (const kube::Object& pod : pods_.find(key_of(object).text())) {
    if (!api::is_serving(*pod) || is_deleting(object)) continue;
    const std::shared_ptr<Replica> replica = replica_for(*pod, *member.endpoint);
    found[uid_of(*pod)] = {member.endpoint->model, replica};
    if (replica) member.replicas.push_back(replica);
  }
  return member;
}

// Null until the engine has been asked what it calls the model.
std::shared_ptr<Replica> Discovery::replica_for(const Json& pod, const api::Endpoint& endpoint) {
  const http::Address address = address_of(pod, endpoint);
  const auto ask = [this, address, model = endpoint.model](const std::stop_token& stop) -> Result<Json> {
    // A pod that is leaving waits for its last connection to close.
    const http::Response answer = TRY(engines_.send({.url = fmt::format("http://{}/v1/models", address.text()),
                                                     .headers = {{"Connection", "close"}},
                                                     .timeout = 2s,
                                                     .stop = stop}));
    if (answer.status == 503) return fail(Code::unavailable, "the engine is still loading");
    return name_in(parse_json(answer.body).value_or(Json()), model);
  };
  const auto outcome = engine_models_.ask({.name = uid_of(pod)}, endpoint.model, ask);
  if (!outcome) return nullptr;
  const std::string engine_model = plain_text(outcome->value_or(""));

  if (const auto known = known_.find(uid_of(pod)); known != known_.end() && known->second.replica) {
    const std::shared_ptr<Replica>& replica = known->second.replica;
    if (known->second.model == endpoint.model && replica->engine_model == engine_model && replica->address == address) {
      return replica;
    }
  }
  std::shared_ptr<Replica> replica = make_replica(name_of(pod), address).value_or(nullptr);
  if (!replica) return nullptr;
  replica->engine_model = engine_model;
  const std::scoped_lock lock(mutex_);
  std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
  in_use_.emplace(uid_of(pod), replica);
  return replica;
}

void Discovery::retire_all_but(KnownPods found) {
  for (const auto& [uid, known] : known_) {
    const auto kept = found.find(uid);
    if (kept == found.end()) engine_models_.forget({.name = uid});
    if (known.replica && (kept == found.end() || kept->second.replica != known.replica)) known.replica->retired = true;
  }
  known_ = std::move(found);
}

}  // namespace davit::gateway
