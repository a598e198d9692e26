#include "controllers/pool/status.hpp"

#include <algorithm>

#include "gateway_api/objects/reference.hpp"

namespace davit::controllers::pool {
namespace {

constexpr size_t max_parents = 32;
constexpr size_t max_named_pods = 3;

Condition accepted(const api::InferencePool& pool) {
  if (pool.fault) return {"Accepted", false, pool.fault->reason, pool.fault->message};
  return {"Accepted", true, "Accepted", fmt::format("Davit routes by {}", pool.routing.strategy)};
}

Condition resolved_refs(const api::InferencePool& pool, const Observed& observed) {
  if (!observed.picker_fault.empty()) {
    return {"ResolvedRefs", false, "InvalidExtensionRef",
            observed.picker_fault + "; only requests that come through an HTTPRoute need it"};
  }
  return {"ResolvedRefs", true, "ResolvedRefs",
          pool.picker ? "the picker chooses for requests that come through an HTTPRoute"
                      : "Davit's gateway picks for itself"};
}

Condition ready(const api::InferencePool& pool, const Observed& observed) {
  if (pool.fault) return {"Ready", false, pool.fault->reason, pool.fault->message};
  if (observed.pods.empty()) return {"Ready", false, "Pending", "no pod of this namespace has the selector's labels"};
  const auto serving =
      std::ranges::count_if(observed.pods, [](const api::PodPtr& pod) { return api::is_serving(*pod); });
  return {"Ready", serving > 0, serving > 0 ? "Ready" : "Pending",
          fmt::format("{} of {} ready", serving, counted(std::ssize(observed.pods), "pod"))};
}

Condition exclusive(const Observed& observed) {
  if (observed.shared_pods.empty()) {
    return {"PodsExclusive", true, "Exclusive", "no other pool or endpoint has these pods"};
  }
  Strings named;
  for (const auto& [pod, other] : observed.shared_pods) {
    if (named.size() < max_named_pods) named.push_back(fmt::format("{} is also in {}", pod, other));
  }
  return {"PodsExclusive", false, "ClaimedTwice",
          fmt::format("{} claimed twice, which weakens routing: {}; narrow one selector",
                      counted(std::ssize(observed.shared_pods), "pod"), join(named, ", "))};
}

Condition service_ready(const Observed& observed) {
  if (!observed.service_fault.empty()) return {"ServiceReady", false, "NotCreated", observed.service_fault};
  return {"ServiceReady", true, "Created", "a Service has the pool's selector and port"};
}

// The older schemas have no controllerName, but only Davit writes this condition.
bool is_own_entry(const Json& entry) {
  return is_own_parent(entry) || !find_item(list_at(entry, "conditions"), "type", "PodsExclusive").is_null();
}

// The API requires a pool whose last route has gone to have no parents. So one that is made for Gateways loses this
// entry with its first route, and does not get it back.
bool has_entry_for_own_port(const api::InferencePool& pool, const Observed& observed) {
  if (!observed.has_gateways || !pool.picker || pool.form != api::InferencePool::Form::v1) return true;
  const Json& parents = at(pool.object, "status.parents");
  const auto is_for_own_port = [](const Json& entry) { return text_at(entry, "parentRef.group") == own_parent_group; };
  return observed.gateways.empty() && (parents.is_null() || std::ranges::any_of(parents, is_for_own_port));
}

std::vector<Json> parent_references(const api::InferencePool& pool, const Observed& observed) {
  std::vector<Json> references;
  if (has_entry_for_own_port(pool, observed)) {
    references.push_back({{"group", own_parent_group}, {"kind", "Gateway"}, {"name", "davit"}});
  }
  for (const auto& [ns, name] : observed.gateways) {
    references.push_back({{"group", gateway_api::api_group}, {"kind", "Gateway"}, {"namespace", ns}, {"name", name}});
  }
  return references;
}

void merge_parents(const std::vector<Condition>& conditions, const api::InferencePool& pool, const Observed& observed,
                   Json& list, WallTime now) {
  const std::vector<Json> references = parent_references(pool, observed);
  const auto is_for = [](const Json& entry, const Json& reference) {
    return is_own_entry(entry) && std::ranges::all_of(std::array{"group", "namespace", "name"}, [&](const char* field) {
             return text_at(at(entry, "parentRef"), field) == text_at(reference, field);
           });
  };
  Json::array_t parents = list_at(list);
  std::erase_if(parents, [&](const Json& entry) {
    // The schema of v1alpha2 puts this in until a controller has written.
    if (text_at(entry, "parentRef.kind") == "Status") return true;
    return is_own_entry(entry) && std::ranges::none_of(references, std::bind_front(is_for, std::cref(entry)));
  });
  for (const Json& reference : references) {
    auto entry = std::ranges::find_if(parents, [&](const Json& each) { return is_for(each, reference); });
    if (entry == parents.end() && parents.size() >= max_parents) continue;
    if (entry == parents.end()) {
      entry = parents.insert(entry, Json{{"parentRef", reference}});
      if (pool.form == api::InferencePool::Form::v1) (*entry)["controllerName"] = own_controller_name;
    }
    api::merge_conditions(conditions, pool.metadata.generation, *entry, now);
  }
  list = std::move(parents);
}

}  // namespace

Json render_status(const api::InferencePool& pool, const Observed& observed, WallTime now) {
  using Form = api::InferencePool::Form;
  const std::int64_t generation = pool.metadata.generation;
  const auto serves = [&](std::string_view version) { return std::ranges::count(observed.versions, version) > 0; };
  Json status = members_at(pool.object, "status");
  std::vector conditions{ready(pool, observed), exclusive(observed)};
  if (pool.form == Form::server_pool) {
    Condition service = service_ready(observed);
    if (pool.fault) service = {service.type, false, pool.fault->reason, "a pool that selects nothing has no Service"};
    conditions.push_back(std::move(service));
  }
  // Where one CRD serves both alpha versions, there is no telling in which an object was written.
  if (pool.form == Form::server_pool || (pool.form == Form::alpha && serves("v1alpha1"))) {
    api::merge_conditions(conditions, generation, status, now);
  }
  conditions.insert(conditions.begin(), {accepted(pool), resolved_refs(pool, observed)});
  if (pool.form == Form::alpha && serves("v1alpha2")) {
    merge_parents(conditions, pool, observed, status["parent"], now);
  }
  if (pool.form == Form::v1) merge_parents(conditions, pool, observed, status["parents"], now);
  return status;
}

Json render_status(const api::PoolPolicy& policy, bool has_pool, WallTime now) {
  const std::string pool = fmt::format("InferencePool {} of {}", policy.pool_name, policy.pool_group);
  Json status = members_at(policy.object, "status");
  api::merge_conditions(
      {has_pool ? Condition{"Accepted", true, "Accepted", "it applies to the " + pool}
                : Condition{"Accepted", false, "Pending", fmt::format("there is no {}; check spec.poolRef", pool)}},
      policy.metadata.generation, status, now);
  return status;
}

}  // namespace davit::controllers::pool
