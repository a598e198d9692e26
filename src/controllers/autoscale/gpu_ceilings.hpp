// Lowers the replica counts of workloads that must give GPUs up to a model with waiting requests, or to the other role
// of their own.
#pragma once

#include "api/grants.hpp"
#include "controllers/autoscale/workload.hpp"
#include "scaling/gpu_sharing.hpp"

namespace davit::controllers::autoscale {

void apply_gpu_ceilings(std::vector<Workload>& workloads, const api::Grants& grants, scaling::GpuSharing& sharing,
                        TimePoint now);

}  // namespace davit::controllers::autoscale
