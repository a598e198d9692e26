#include "controllers/pool/controller.hpp"

#include <algorithm>

#include "controllers/pool/render.hpp"
#include "kube/selector.hpp"

namespace davit::controllers::pool {
namespace {

// For what no watch reports: a picker's Service, and one that stands in the way of the pool's own.
constexpr Duration recheck_interval = 10s;

std::string title_of(const std::string& name, const std::string& group) {
  return fmt::format("the pool {} ({})", name, group);
}

std::string title_of(const api::InferencePool& pool) { return title_of(pool.metadata.key.name, pool.group); }

// `claimants` has the title of each pool that selects a pod, by the pod's name.
StringMap find_shared_pods(const api::InferencePool& pool, const api::Pods& pods,
                           const std::multimap<std::string, std::string>& claimants) {
  const std::string title = title_of(pool);
  StringMap shared;
  for (const api::PodPtr& pod : pods) {
    const api::ObjectMeta& metadata = pod->metadata;
    for (auto [claim, end] = claimants.equal_range(metadata.key.name); claim != end; ++claim) {
      if (claim->second != title) shared.insert(*claim);
    }
    if (metadata.label(api::service_label) != api::service_label_value) continue;
    shared.emplace(metadata.key.name, "the endpoint " + api::endpoint_name_of(metadata));
  }
  return shared;
}

}  // namespace

template <class View>
kube::CacheOptions<View> Controller::by_namespace(const std::string& ns) {
  return {.query = {.ns = ns},
          .on_change = [this](const View& view) { queue_.add({.name = view.metadata.key.ns}); },
          .index = [](const View& view) { return Strings{view.metadata.key.ns}; }};
}

Controller::Controller(const kube::Client& client, const std::string& ns, EngineKeys& keys, bool awaits_parents)
    : client_(client),
      keys_(keys),
      awaits_parents_(awaits_parents),
      pools_(client, kube::pool_kinds, by_namespace<api::InferencePool>(ns)),
      policies_(client, kube::pool_policy_kinds, by_namespace<api::PoolPolicy>(ns)),
      selections_(client, api::keep_serving_fields, [this](const ObjectKey& owner) { queue_.add({.name = owner.ns}); }),
      services_(client, kube::services, {ns, std::string(api::pool_service_label)},
                [this](const api::ObjectMeta& service) { queue_.add({.name = service.key.ns}); }),
      loop_(queue_, {.name = "the pools of",
                     .caches = pools_.informers(),
                     .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) {
                       return reconcile(key.name);
                     }}) {}

void Controller::set_parents(PoolParents parents) {
  if (const auto earlier = parents_.get(); earlier && *earlier == parents) return;
  parents_.set(std::move(parents));
  for (const auto& pool : pools_.all()) queue_.add({.name = pool->metadata.key.ns});
}

Result<> Controller::reconcile(const std::string& ns) {
  const auto pools = pools_.find(ns);
  std::vector<Observed> observed;
  std::multimap<std::string, std::string> claimants;
  std::set<ObjectKey> selecting;
  bool all_listed = true;
  for (const auto& pool : pools) {
    const ObjectKey& owner = *selecting.emplace(ns, title_of(*pool)).first;
    const std::optional<api::Pods> pods = selections_.select(owner, kube::format_labels(pool->selector));
    all_listed = all_listed && pods;
    observed.push_back({.pods = pods.value_or(api::Pods()), .versions = pools_.resource_of(pool->metadata).versions});
    for (const api::PodPtr& pod : observed.back().pods) {
      claimants.emplace(pod->metadata.key.name, owner.name);
      keys_.on_pod_change(*pod);
    }
  }
  for (const ObjectKey& owner : std::exchange(selecting_[ns], selecting)) {
    if (!selecting.contains(owner)) selections_.release(owner);
  }
  if (selecting.empty()) selecting_.erase(ns);
  if (!all_listed) return {};

  // One object's failure keeps no other waiting.
  Result<> outcome;
  const auto note = [&](Result<> each) {
    if (!each && each.error().code != Code::not_found) outcome = std::move(each);
  };
  for (size_t i = 0; i < pools.size(); ++i) {
    if (pools[i]->metadata.is_deleting()) continue;
    observed[i].shared_pods = find_shared_pods(*pools[i], observed[i].pods, claimants);
    note(converge(*pools[i], std::move(observed[i])));
  }
  for (const auto& policy : policies_.find(ns)) {
    const bool has_pool = selecting.contains({ns, title_of(policy->pool.name, policy->pool_group)});
    note(write_status(policies_.resource_of(policy->metadata), policy->object,
                      render_status(*policy, has_pool, WallClock::now())));
  }
  return outcome;
}

Result<> Controller::converge(const api::InferencePool& pool, Observed observed) {
  if (const Result<> ensured = ensure_service(pool, observed); !ensured) {
    if (ensured.error().retryable()) return ensured;
    observed.service_fault = ensured.error().text();
  }
  observed.picker_fault = TRY(find_picker_fault(pool));
  if (pool.picker || !observed.service_fault.empty()) queue_.add({.name = pool.metadata.key.ns}, recheck_interval);
  if (const auto parents = parents_.get()) {
    observed.has_gateways = parents->has_gateways;
    const auto own = parents->by_pool.find({pool.group, pool.metadata.kind, pool.metadata.key});
    if (own != parents->by_pool.end()) observed.gateways = own->second;
  } else if (awaits_parents_) {
    return {};
  }
  return write_status(pools_.resource_of(pool.metadata), pool.object, render_status(pool, observed, WallClock::now()));
}

Result<> Controller::ensure_service(const api::InferencePool& pool, const Observed& observed) {
  if (const auto service = render_service(pool, observed.pods.empty() ? api::Pod() : *observed.pods.front())) {
    return services_.ensure(*service, pool.metadata);
  }
  return services_.remove({pool.metadata.key.ns, service_name(pool.metadata.key.name)}, pool.metadata);
}

// Empty if it has none.
Result<std::string> Controller::find_picker_fault(const api::InferencePool& pool) const {
  if (!pool.picker) return {};
  const api::PickerReference& picker = *pool.picker;
  if (!picker.is_service()) {
    return fmt::format("the picker is a {}, and not a Service", picker.kind);
  }
  const Result<Json> service = client_.get(kube::services, {pool.metadata.key.ns, picker.name});
  if (!service && service.error().retryable()) return fail(service.error());
  if (!service) return fmt::format("the picker's Service cannot be found: {}", service.error().message);
  // It could send requests' bodies anywhere.
  if (text_at(*service, "spec.type") == "ExternalName") {
    return fmt::format("the Service {} is an ExternalName", picker.name);
  }
  return {};
}

// The write carries the object's version, so it cannot undo another controller's.
Result<> Controller::write_status(const kube::Resource& resource, const Json& object, Json status) const {
  if (status == at(object, "status")) return {};
  Json updated = object;
  updated["status"] = std::move(status);
  TRY(client_.replace(resource, updated, "status"));
  return {};
}

}  // namespace davit::controllers::pool
