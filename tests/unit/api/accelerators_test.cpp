#include "api/accelerators.hpp"

#include "support.hpp"

namespace davit::api {
namespace {

TEST(Accelerators, AreToldFromOtherExtendedResources) {
  for (const char* name : {"nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-1g.10gb", "amd.com/gpu",
                           "aws.amazon.com/neuroncore", "google.com/tpu", "habana.ai/gaudi", "gpu.intel.com/xe"}) {
    EXPECT_TRUE(is_accelerator(name)) << name;
  }
  for (const char* name : {"cpu", "hugepages-2Mi", "vpc.amazonaws.com/efa", "rdma/ib", "nvidia.com/gpumem"}) {
    EXPECT_FALSE(is_accelerator(name)) << name;
  }
}

TEST(Accelerators, APartOfACardToleratesTheCardsTaint) {
  EXPECT_THAT(taints_for("nvidia.com/gpu"), ElementsAre("nvidia.com/gpu"));
  EXPECT_THAT(taints_for("nvidia.com/mig-1g.10gb"), ElementsAre("nvidia.com/mig-1g.10gb", "nvidia.com/gpu"));
  EXPECT_THAT(taints_for("aws.amazon.com/neuroncore"),
              ElementsAre("aws.amazon.com/neuroncore", "aws.amazon.com/neuron"));
}

}  // namespace
}  // namespace davit::api
