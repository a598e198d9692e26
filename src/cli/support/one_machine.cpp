#include "cli/support/one_machine.hpp"

namespace davit::cli {

controllers::endpoint::Options one_machine(const standalone::Folders& folders, bool has_containers) {
  controllers::endpoint::Options options{
      .store_path = folders.models(),
      .cache_root = folders.caches(),
      .grants = api::Grants::all(),
      .has_nodes = false,
      .node_wait = 3s,
      .drains_in_hook = false,
      .inapplicable = {{{"spec.instanceType", "spec.instanceTypes", "spec.nodeAffinity",
                         "spec.kubernetes.schedulerName", "spec.kubernetes.tolerations"},
                        "one machine has no nodes to choose from"},
                       {{"spec.intelligentRoutingSpec.autoScalingSpec"}, "one machine has one gateway"},
                       {{"spec.kubernetes.serviceAccountName", "spec.worker.resources.claims"}, "it needs a cluster"}}};
  if (!has_containers) {
    options.unenforced = {{{"spec.worker.resources.limits.cpu", "spec.worker.resources.limits.memory"},
                           "the process runtime does not confine a program"}};
  }
  return options;
}

}  // namespace davit::cli
