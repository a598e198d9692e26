#include "controllers/pool/status.hpp"

#include <algorithm>

namespace davit::controllers::pool {
namespace {

constexpr size_t max_parents = 32;
constexpr size_t max_named_pods = 3;

Condition accepted(const api::InferencePool& pool) {
  if (pool.fault) return {"Accepted", false, pool.fault->reason, pool.fault->message};
  if (pool.speaks_h2c) {
    return {"Accepted", true, "Accepted",
            "spec.appProtocol takes effect only in a proxy that uses Davit as its picker; Davit's own gateway speaks "
            "HTTP/1.1 to these pods"};
  }
  return {"Accepted", true, "Accepted", fmt::format("Davit routes by {}", pool.routing.strategy)};
}

Condition resolved_refs(const api::InferencePool& pool, const Observed& observed) {
  if (!observed.picker_fault.empty()) {
    return {"ResolvedRefs", false, "InvalidExtensionRef",
            observed.picker_fault + "; Davit's own gateway does not need it"};
  }
  return {"ResolvedRefs", true, "ResolvedRefs",
          pool.picker ? "the picker and its failureMode are for other gateways; Davit's own picks for itself"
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

// Replaces the conditions of these types in `holder`, and keeps the rest.
void merge(const std::vector<Condition>& conditions, std::int64_t generation, Json& holder, WallTime now) {
  Json::array_t merged = list_at(holder, "conditions");
  const auto before = api::Conditions::read({{"status", {{"conditions", merged}}}});
  for (const Condition& condition : conditions) {
    Json entry = api::write_condition(condition, before, now);
    entry["observedGeneration"] = generation;
    const auto own =
        std::ranges::find(merged, condition.type, [](const Json& other) { return text_at(other, "type"); });
    (own == merged.end() ? merged.emplace_back() : *own) = std::move(entry);
  }
  holder["conditions"] = std::move(merged);
}

void merge_parent(const std::vector<Condition>& conditions, std::int64_t generation, Json& list, bool is_v1,
                  WallTime now) {
  Json::array_t parents = list_at(list);
  // The schema of v1alpha2 puts this in until a controller has written.
  std::erase_if(parents, [](const Json& parent) { return text_at(parent, "parentRef.kind") == "Status"; });
  auto own = std::ranges::find(parents, own_parent_group,
                               [](const Json& parent) { return text_at(parent, "parentRef.group"); });
  if (own == parents.end()) {
    if (parents.size() >= max_parents) return;
    own =
        parents.insert(own, Json{{"parentRef", {{"group", own_parent_group}, {"kind", "Gateway"}, {"name", "davit"}}}});
    if (is_v1) (*own)["controllerName"] = "davit.dev/gateway";
  }
  merge(conditions, generation, *own, now);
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
    merge(conditions, generation, status, now);
  }
  conditions.insert(conditions.begin(), {accepted(pool), resolved_refs(pool, observed)});
  if (pool.form == Form::alpha && serves("v1alpha2")) {
    merge_parent(conditions, generation, status["parent"], false, now);
  }
  if (pool.form == Form::v1) merge_parent(conditions, generation, status["parents"], true, now);
  return status;
}

Json render_status(const api::PoolPolicy& policy, bool has_pool, WallTime now) {
  const std::string pool = fmt::format("InferencePool {} of {}", policy.pool_name, policy.pool_group);
  Json status = members_at(policy.object, "status");
  merge({has_pool ? Condition{"Accepted", true, "Accepted", "it applies to the " + pool}
                  : Condition{"Accepted", false, "Pending", fmt::format("there is no {}; check spec.poolRef", pool)}},
        policy.metadata.generation, status, now);
  return status;
}

}  // namespace davit::controllers::pool
