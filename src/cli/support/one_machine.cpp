#include "cli/support/one_machine.hpp"

#include "base/process.hpp"

namespace davit::cli {

controllers::endpoint::Options one_machine(const standalone::Folders& folders, bool has_containers) {
  controllers::endpoint::Options options{
      .store_path = folders.models(),
      .cache_root = folders.caches(),
      .agent_path = folders.caches(),
      .compile_cache_path = folders.root / "compiled",
      .grants = api::Grants::all(),
      .has_nodes = false,
      .runs_images = has_containers,
      .node_wait = 3s,
      .drains_in_hook = false,
      .inapplicable = {{{"spec.instanceType", "spec.instanceTypes", "spec.nodeAffinity",
                         "spec.kubernetes.schedulerName", "spec.kubernetes.tolerations",
                         "spec.pdSpec.prefillSpec.nodeSelector", "spec.pdSpec.decodingSpec.nodeSelector",
                         "spec.pdSpec.topologySpec.availabilityZone", "spec.pdSpec.topologySpec.placementGroup"},
                        "one machine has no nodes to choose from"},
                       {{"spec.intelligentRoutingSpec.autoScalingSpec"}, "one machine has one gateway"},
                       {{"spec.modelCacheConfig.weightsCache.hostPath"}, "the data folder holds the copies"},
                       {{"spec.kubernetes.serviceAccountName", "spec.worker.resources.claims",
                         "spec.pdSpec.prefillSpec.resources.claims", "spec.pdSpec.decodingSpec.resources.claims"},
                        "it needs a cluster"}}};
  if (!has_containers) {
    options.inherited_variables = current_environment();
    options.inapplicable.push_back({{"spec.modelCacheConfig.imageCache"}, "the process runtime runs no image"});
    options.unenforced = {
        {{"spec.worker.resources.limits.cpu", "spec.worker.resources.limits.memory",
          "spec.pdSpec.prefillSpec.resources.limits.cpu", "spec.pdSpec.prefillSpec.resources.limits.memory",
          "spec.pdSpec.decodingSpec.resources.limits.cpu", "spec.pdSpec.decodingSpec.resources.limits.memory"},
         "the process runtime does not confine a program"}};
  }
  return options;
}

}  // namespace davit::cli
