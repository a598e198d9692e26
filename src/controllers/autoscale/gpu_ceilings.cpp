#include "controllers/autoscale/gpu_ceilings.hpp"

#include <algorithm>

namespace davit::controllers::autoscale {
namespace {

scaling::GpuUser gpu_user_of(const Workload& workload, const api::Grants& grants) {
  const PodSummary& pods = workload.target->pod_summary();
  const std::string& ns = workload.owner->key.ns;
  const int priority = workload.settings.priority;
  const bool is_granted = grants.check(ns, "priorities", std::to_string(priority)).has_value();
  const bool has_instance_type = workload.endpoint && !workload.endpoint->instance_type.empty();
  return {.name = workload.reference.identity(),
          .model = workload.model_key().text(),
          .ns = ns,
          .accelerator = has_instance_type ? workload.endpoint->instance_type : workload.accelerator(),
          .gpus = pods.gpus,
          .priority = priority,
          .cross_namespace_priority = is_granted ? priority : std::min(priority, 0),
          .min_replicas = workload.scaling.min_replicas,
          .needed = workload.needed,
          .placed = pods.placed,
          .unplaced = pods.lacking_gpus,
          .leaving = pods.leaving,
          .has_waiting_requests = workload.has_waiting_requests,
          .resource = pods.gpu_resource};
}

}  // namespace

void apply_gpu_ceilings(std::vector<Workload>& workloads, const api::Grants& grants, scaling::GpuSharing& sharing,
                        TimePoint now) {
  std::vector<scaling::GpuUser> users;
  for (const Workload& workload : workloads) {
    if (workload.replicas && workload.foreign_scaler.empty()) users.push_back(gpu_user_of(workload, grants));
  }
  const std::map<std::string, scaling::Ceiling> ceilings = sharing.share(users, now);
  for (Workload& workload : workloads) {
    const auto ceiling = ceilings.find(workload.reference.identity());
    if (ceiling == ceilings.end() || workload.replicas <= ceiling->second.replicas) continue;
    // Another tenant's names are not this one's business.
    const bool is_neighbour = ceiling->second.preemptor.starts_with(workload.owner->key.ns + '/');
    workload.replicas = ceiling->second.replicas;
    workload.reason = "GaveUpGpus";
    workload.explanation =
        fmt::format("{} has waiting requests and no GPU; this model needs {} and has the priority {}",
                    is_neighbour ? ceiling->second.preemptor : "a model in another namespace", workload.needed,
                    workload.settings.priority);
  }
}

}  // namespace davit::controllers::autoscale
