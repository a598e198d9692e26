// What ties together the two roles of a split model, each of which is sized as a workload of its own.
#pragma once

#include "controllers/autoscale/round_inputs.hpp"

namespace davit::controllers::autoscale {

// For those that belong to no endpoint, once their targets have been read. llm-d labels pods as decoders whether or not
// there is any prefill, so only the prefill replicas of a model show that it is split.
void assign_roles(std::vector<Workload>& workloads, const GatewayReports& reports);

// The workload that Davit sizes for the other role of its endpoint or model; null if there is none. Of several
// variants, one with the same accelerator is preferred.
const Workload* find_other_role(const Workload& workload, std::span<const Workload> workloads);

// Whether no request can be answered without its role. It has a target.
bool is_essential(const Workload& workload);

// Whether requests really come to a pool. A gateway also reports one as waiting when it has had to do without prefill.
inline bool has_requests(const scaling::Demand& pool) { return pool.requests + pool.running > 0; }

// Adds what the other role's demand means for a workload that has just been sized.
void follow_other_role(Workload& workload, const scaling::Demand& own, const scaling::Demand& other);

}  // namespace davit::controllers::autoscale
