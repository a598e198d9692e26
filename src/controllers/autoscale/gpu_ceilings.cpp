#include "controllers/autoscale/gpu_ceilings.hpp"

#include <algorithm>

#include "controllers/autoscale/roles.hpp"

namespace davit::controllers::autoscale {
namespace {

scaling::GpuUser gpu_user_of(const Workload& workload, const Workload* other_role, const api::Grants& grants) {
  const PodSummary& pods = workload.target->pod_summary();
  const std::string& ns = workload.owner->key.ns;
  const int priority = workload.settings.priority;
  const bool is_granted = grants.check(ns, "priorities", std::to_string(priority)).has_value();
  const std::string instance_type =
      workload.endpoint ? workload.endpoint->role_at(workload.reference.key).instance_type : "";
  return {.name = workload.reference.identity(),
          .model = workload.model_key().text(),
          .ns = ns,
          .accelerator = instance_type.empty() ? workload.accelerator() : instance_type,
          .gpus = pods.gpus,
          .priority = priority,
          .cross_namespace_priority = is_granted ? priority : std::min(priority, 0),
          .min_replicas = workload.scaling.min_replicas,
          .needed = workload.needed,
          .placed = pods.placed,
          .unplaced = pods.lacking_gpus,
          .leaving = pods.leaving,
          .has_waiting_requests = workload.has_waiting_requests,
          .resource = pods.gpu_resource,
          .other_role = other_role == nullptr ? "" : other_role->reference.identity(),
          .is_prefill = workload.is_prefill(),
          .is_essential = is_essential(workload),
          .is_weighed = pods.transfer == api::TransferProtocol::vllm && !workload.has_threshold,
          .load = workload.load};
}

void yield_to_other_role(Workload& workload, const Workload& other) {
  workload.yields_to_other_role = true;
  workload.reason = "SharedGpus";
  workload.explanation =
      fmt::format("there are too few GPUs for both roles; {} has {} of the {} replicas that it needs, and {} needs {}",
                  api::name_of_role(other.role), other.target->pod_summary().placed, other.needed,
                  api::name_of_role(workload.role), workload.needed);
}

}  // namespace

void apply_gpu_ceilings(std::vector<Workload>& workloads, const api::Grants& grants, scaling::GpuSharing& sharing,
                        TimePoint now) {
  std::vector<scaling::GpuUser> users;
  for (const Workload& workload : workloads) {
    if (!workload.replicas || !workload.foreign_scaler.empty()) continue;
    users.push_back(gpu_user_of(workload, find_other_role(workload, workloads), grants));
  }
  const std::map<std::string, scaling::Ceiling> ceilings = sharing.share(users, now);
  for (Workload& workload : workloads) {
    const auto ceiling = ceilings.find(workload.reference.identity());
    if (ceiling == ceilings.end() || workload.replicas <= ceiling->second.replicas) continue;
    workload.replicas = ceiling->second.replicas;
    const Workload* other = find_other_role(workload, workloads);
    if (other != nullptr && other->reference.identity() == ceiling->second.preemptor) {
      yield_to_other_role(workload, *other);
      continue;
    }
    // Another tenant's names are not this one's business.
    const bool is_neighbour = ceiling->second.preemptor.starts_with(workload.owner->key.ns + '/');
    workload.reason = "GaveUpGpus";
    workload.explanation =
        fmt::format("{} has waiting requests and no GPU; this model needs {} and has the priority {}",
                    is_neighbour ? ceiling->second.preemptor : "a model in another namespace", workload.needed,
                    workload.settings.priority);
  }
}

}  // namespace davit::controllers::autoscale
