#include "controllers/endpoint/eviction_reports.hpp"

#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

// As long as Events are kept.
constexpr Duration eviction_memory = 1h;

WallTime last_change_of(const api::Pod& pod) {
  WallTime latest = pod.metadata.creation_timestamp;
  for (const api::StatusCondition& condition : pod.status.conditions.items) {
    latest = std::max(latest, condition.last_transition_time.value_or(WallTime()));
  }
  return latest;
}

}  // namespace

void EvictionReports::explain(const api::ObjectMeta& endpoint, api::Pods& pods, WallTime now) {
  std::erase_if(pods, [&](const api::PodPtr& pod) {
    return api::has_ended(*pod) && now > last_change_of(*pod) + eviction_memory;
  });
  std::unique_lock lock(mutex_);
  auto earlier = explained_.extract(endpoint.key);
  lock.unlock();
  std::map<std::string, api::PodPtr> explained;
  for (api::PodPtr& pod : pods) {
    if (!api::has_ended(*pod) || pod->metadata.is_deleting()) continue;
    const bool is_known = earlier && earlier.mapped().contains(pod->metadata.uid);
    const Result<api::PodPtr> found = is_known ? earlier.mapped().at(pod->metadata.uid) : with_reason(pod);
    // Its Event may be yet to come.
    if (!found || (*found)->status.reason.empty()) continue;
    pod = *found;
    explained[pod->metadata.uid] = pod;
    if (!is_known) {
      kube::record_event(client_, endpoint, kube::Severity::warning, pod->status.reason, api::describe_eviction(*pod));
    }
  }
  lock.lock();
  if (!explained.empty()) explained_[endpoint.key] = std::move(explained);
}

void EvictionReports::forget(const ObjectKey& endpoint) {
  const std::scoped_lock lock(mutex_);
  explained_.erase(endpoint);
}

Result<api::PodPtr> EvictionReports::with_reason(const api::PodPtr& pod) const {
  if (!pod->status.reason.empty()) return pod;
  const std::vector<Json> events = TRY(
      client_.list(kube::events, {.ns = pod->metadata.key.ns, .fields = "involvedObject.uid=" + pod->metadata.uid}));
  const Json& eviction = find_item(events, "reason", "Evicted");
  api::Pod explained = *pod;
  explained.status.reason = text_at(eviction, "reason");
  explained.status.message = text_at(eviction, "message");
  return std::make_shared<const api::Pod>(std::move(explained));
}

}  // namespace davit::controllers::endpoint
