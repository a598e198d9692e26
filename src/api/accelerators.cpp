#include "api/accelerators.hpp"

#include <algorithm>

#include "api/endpoint.hpp"
#include "base/pattern.hpp"

namespace davit::api {

bool is_accelerator(std::string_view resource) {
  return resource.contains('/') &&
         matches_pattern(resource,
                         R"(^(.*/(gpu|tpu|npu|mlu|dcu|ppu)|nvidia\.com/(gpu\.shared|mig-.*)|amd\.com/[sdqc]px_nps\d|)"
                         R"(aws\.amazon\.com/neuron(core|device)?|habana\.ai/gaudi|gpu\.intel\.com/(i915|xe)|)"
                         R"(huawei\.com/Ascend.*)$)");
}

ResourceList accelerators_in(const ResourceList& resources) {
  ResourceList found;
  std::ranges::copy_if(resources, std::inserter(found, found.end()),
                       [](const auto& entry) { return entry.second > 0 && is_accelerator(entry.first); });
  return found;
}

Strings taints_for(std::string_view accelerator) {
  Strings keys{std::string(accelerator)};
  // A node is tainted for its cards, however they are divided.
  for (const std::string_view whole :
       std::array<std::string_view, 3>{gpu_resource, "amd.com/gpu", "aws.amazon.com/neuron"}) {
    if (accelerator != whole && cut(accelerator, '/').first == cut(whole, '/').first) keys.emplace_back(whole);
  }
  return keys;
}

}  // namespace davit::api
