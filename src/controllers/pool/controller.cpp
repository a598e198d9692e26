#include "controllers/pool/controller.hpp"

#include <algorithm>

#include "api/pool_companions.hpp"
#include "controllers/pool/render.hpp"
#include "kube/selector.hpp"

namespace davit::controllers::pool {
namespace {

// For what no watch reports: a picker's Service, and one that stands in the way of the pool's own.
constexpr Duration recheck_interval = 10s;

std::string title_of(const api::Pool& pool) { return fmt::format("the pool {} ({})", pool.key.name, pool.group); }

}  // namespace

Controller::Controller(const kube::Client& client, const std::string& ns, EngineKeys& keys)
    : client_(client),
      keys_(keys),
      pools_(client, kube::pool_kinds, watching(ns)),
      companions_(client, kube::pool_companion_kinds, watching(ns)),
      selections_(client, api::trim_serving_pod, [this](const ObjectKey& owner) { queue_.add({.name = owner.ns}); }),
      services_(client, kube::services, {ns, std::string(service_label)}, watching(ns).on_change),
      loop_(queue_, {.name = "the pools of",
                     .caches = pools_.caches(),
                     .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) {
                       return reconcile(key.name);
                     }}) {}

kube::Cache::Options Controller::watching(const std::string& ns) {
  return {.query = {.ns = ns},
          .on_change = [this](const Json& object) { queue_.add({.name = namespace_of(object)}); },
          .index = [](const Json& object) { return Strings{namespace_of(object)}; }};
}

Result<> Controller::reconcile(const std::string& ns) {
  const std::vector<kube::Object> objects = pools_.find(ns);
  std::vector<Observed> observed;
  std::multimap<std::string, std::string> claimants;
  std::set<ObjectKey> selecting;
  bool all_listed = true;
  for (const kube::Object& object : objects) {
    const api::Pool pool = api::read_pool(*object);
    const auto pods =
        selections_.select(*selecting.emplace(ns, title_of(pool)).first, kube::format_labels(pool.selector));
    all_listed = all_listed && pods;
    observed.push_back(
        {.pods = pods.value_or(std::vector<kube::Object>()), .versions = pools_.resource_of(*object).versions});
    for (const kube::Object& pod : observed.back().pods) {
      claimants.emplace(name_of(*pod), title_of(pool));
      keys_.consider(*pod);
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
  for (size_t i = 0; i < objects.size(); ++i) {
    const std::string title = title_of(api::read_pool(*objects[i]));
    for (const kube::Object& pod : observed[i].pods) {
      for (auto [claim, end] = claimants.equal_range(name_of(*pod)); claim != end; ++claim) {
        if (claim->second != title) observed[i].shared_pods.insert(*claim);
      }
      if (label_of(*pod, api::service_label) != api::service_label_value) continue;
      observed[i].shared_pods.emplace(name_of(*pod), "the endpoint " + label_of(*pod, api::endpoint_label));
    }
    if (!is_deleting(*objects[i])) note(converge(*objects[i], std::move(observed[i])));
  }
  for (const kube::Object& object : companions_.find(ns)) {
    const api::Companion companion = api::read_companion(*object);
    const bool has_pool = selecting.contains({ns, title_of({.group = companion.pool_group, .key = companion.pool})});
    note(write_status(companions_, *object, render_companion_status(*object, has_pool, WallClock::now())));
  }
  return outcome;
}

Result<> Controller::converge(const Json& object, Observed observed) {
  const api::Pool pool = api::read_pool(object);
  if (const Result<> kept = keep_service(object, observed); !kept) {
    if (kept.error().retryable()) return kept;
    observed.service_fault = kept.error().text();
  }
  observed.picker_fault = TRY(find_picker_fault(pool));
  if (pool.picker || !observed.service_fault.empty()) queue_.add({.name = pool.key.ns}, recheck_interval);
  return write_status(pools_, object, render_status(object, observed, WallClock::now()));
}

Result<> Controller::keep_service(const Json& object, const Observed& observed) {
  if (const auto service = render_service(object, observed.pods.empty() ? Json() : *observed.pods.front())) {
    return services_.ensure(*service, api::ObjectMeta::read(object));
  }
  const kube::Object stale = services_.cache().get({namespace_of(object), service_name(name_of(object))});
  if (!stale || text_at(controller_of(*stale), "uid") != uid_of(object)) return {};
  return kube::ignore_missing(client_.remove(kube::services, key_of(*stale), {.uid = uid_of(*stale)}));
}

// Empty if it has none.
Result<std::string> Controller::find_picker_fault(const api::Pool& pool) const {
  if (!pool.picker) return {};
  const api::PickerReference& picker = *pool.picker;
  if (!picker.group.empty() || picker.kind != "Service") {
    return fmt::format("the picker is a {}, and not a Service", picker.kind);
  }
  const Result<Json> service = client_.get(kube::services, {pool.key.ns, picker.name});
  if (!service && service.error().retryable()) return fail(service.error());
  if (!service) return fmt::format("the picker's Service cannot be found: {}", service.error().message);
  // It could send requests' bodies anywhere.
  if (text_at(*service, "spec.type") == "ExternalName") {
    return fmt::format("the Service {} is an ExternalName", picker.name);
  }
  return {};
}

// The write carries the object's version, so it cannot undo another controller's.
Result<> Controller::write_status(const kube::Caches& caches, const Json& object, Json status) const {
  if (status == at(object, "status")) return {};
  Json updated = object;
  updated["status"] = std::move(status);
  TRY(client_.replace(caches.resource_of(object), updated, "status"));
  return {};
}

}  // namespace davit::controllers::pool
