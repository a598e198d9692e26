#include "controllers/autoscale/swap_ceilings.hpp"

#include <algorithm>

#include "api/child_names.hpp"
#include "controllers/autoscale/roles.hpp"

namespace davit::controllers::autoscale {
namespace {

// By then a scaler has stopped counting the requests that came before the swap.
constexpr Duration settling_time = 4s;

// A model that was put to sleep stays so until a request waits, however recently it was used. What asks for replicas
// for another reason, such as that its other role is at work, gets its pods back, and those wait for room.
bool is_lifted(const scaling::SwapRequest& request, const Workload& workload, TimePoint now) {
  const int replicas = std::max(request.replicas, workload.scaling.min_replicas);
  const ScaleTarget* target = workload.target;
  if (target == nullptr || std::max(target->desired(), target->pod_summary().placed) > replicas) return false;
  const bool only_requests_wake =
      replicas == 0 && workload.scaling.triggers.empty() && workload.replicas > 0 && !workload.is_other_role_busy;
  return workload.has_waiting_requests || (!only_requests_wake && now >= request.made_at + settling_time);
}

void lower(Workload& workload, const scaling::SwapRequest& request, const Workload* other_role) {
  const int replicas = std::max(request.replicas, workload.scaling.min_replicas);
  if (workload.target == nullptr || workload.replicas.value_or(workload.target->desired()) <= replicas) return;
  // Another tenant's names are not this one's business.
  const bool is_neighbour = request.preemptor.ns == workload.owner->key.ns;
  const char* room = request.lacks_gpus ? "GPU memory" : "RAM";
  workload.replicas = replicas;
  workload.reason = request.lacks_gpus ? "GaveUpGpus" : "GaveUpMemory";
  workload.yields_to_other_role = other_role != nullptr && other_role->reference.key == request.preemptor;
  if (workload.yields_to_other_role) {
    workload.explanation = fmt::format("{} needs its {}", api::name_of_role(other_role->role), room);
    return;
  }
  workload.explanation = fmt::format("{} needs its {}; this model has the priority {}",
                                     is_neighbour ? request.preemptor.text() : "a model in another namespace", room,
                                     workload.settings.priority);
}

// Decoders that can do without prefill answer at once while it has no replica.
bool keeps_callers_waiting(const Workload& workload) {
  return workload.has_waiting_requests && (is_essential(workload) || !workload.target->pod_summary().serving.empty());
}

std::optional<ObjectKey> prefill_of(const Workload& workload, const Workload* other_role) {
  if (workload.role != api::Role::decode) return std::nullopt;
  if (workload.endpoint) return api::deployment_of(workload.endpoint->metadata.key, api::Role::prefill);
  return other_role == nullptr ? std::nullopt : std::optional(other_role->reference.key);
}

}  // namespace

SwapCeilings::SwapCeilings(scaling::SwapChannel& channel, std::function<void()> on_request) : channel_(channel) {
  channel_.on_request(std::move(on_request));
}

void SwapCeilings::apply(std::vector<Workload>& workloads, TimePoint now) {
  scaling::SwapRequests requests = channel_.take_requests();
  requests.merge(std::exchange(in_force_, {}));
  scaling::ReplicaClaims claims;
  for (Workload& workload : workloads) {
    if (!workload.foreign_scaler.empty()) continue;
    const Workload* other_role = find_other_role(workload, workloads);
    const bool is_deployment = workload.reference.kind == "Deployment";
    const ObjectKey key = is_deployment ? workload.reference.key : api::deployment_of(workload.reference.key);
    claims[key] = {.min_replicas = workload.scaling.min_replicas,
                   .needed = workload.replicas ? workload.needed : workload.scaling.max_replicas,
                   .priority = workload.settings.priority,
                   .has_waiting_requests = keeps_callers_waiting(workload),
                   .prefill = prefill_of(workload, other_role)};
    const auto request = requests.find(key);
    if (request == requests.end() || is_lifted(request->second, workload, now)) continue;
    lower(workload, request->second, other_role);
    in_force_.insert(*request);
  }
  channel_.publish(std::move(claims));
}

}  // namespace davit::controllers::autoscale
