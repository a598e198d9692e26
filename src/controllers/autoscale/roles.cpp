#include "controllers/autoscale/roles.hpp"

namespace davit::controllers::autoscale {

void assign_roles(std::vector<Workload>& workloads, const GatewayReports& reports) {
  std::set<ObjectKey> split;
  for (Workload& workload : workloads) {
    if (workload.endpoint || workload.target == nullptr || !workload.target->pod_summary().is_prefill) continue;
    workload.role = api::Role::prefill;
    split.insert(workload.model_key());
  }
  for (Workload& workload : workloads) {
    if (workload.endpoint || workload.is_prefill()) continue;
    if (split.contains(workload.model_key()) || total_demand(reports, std::array{&workload}, true)) {
      workload.role = api::Role::decode;
    }
  }
}

const Workload* find_other_role(const Workload& workload, std::span<const Workload> workloads) {
  if (workload.role == api::Role::both) return nullptr;
  const Workload* found = nullptr;
  for (const Workload& other : workloads) {
    if (other.is_prefill() == workload.is_prefill() || !other.replicas || !other.foreign_scaler.empty()) continue;
    const bool is_related = workload.endpoint
                                ? other.endpoint && other.endpoint->metadata.uid == workload.endpoint->metadata.uid
                                : !other.endpoint && other.model_key() == workload.model_key();
    if (!is_related) continue;
    if (other.accelerator() == workload.accelerator()) return &other;
    if (found == nullptr) found = &other;
  }
  return found;
}

bool is_essential(const Workload& workload) {
  return !workload.is_prefill() || workload.target->pod_summary().transfer == api::TransferProtocol::sglang;
}

void follow_other_role(Workload& workload, const scaling::Demand& own, const scaling::Demand& other) {
  workload.is_other_role_busy = other.is_active();
  // A request waits in one pool at a time, and would next wait in this one.
  if (other.waiting > 0 && workload.target->pod_summary().serving.empty() && is_essential(workload)) {
    workload.has_waiting_requests = true;
  }
  // A gateway may report that a request did without prefill before it counts that request for the decoders.
  const bool did_without = own.waiting > 0 && !is_essential(workload);
  if (workload.reason == "Woken" && (has_requests(other) || did_without) && !has_requests(own)) {
    workload.explanation =
        fmt::format("the model has requests for its {}", workload.is_prefill() ? "decoders" : "prefill replicas");
  }
}

}  // namespace davit::controllers::autoscale
