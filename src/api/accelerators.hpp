// The resources under which device plugins offer GPUs, their partitions, and other accelerators.
#pragma once

#include "api/resources.hpp"

namespace davit::api {

// True of "nvidia.com/mig-1g.10gb" and "google.com/tpu", and false of a network card or an amount of GPU memory.
bool is_accelerator(std::string_view resource);
// Those of `resources` that are accelerators, and of which there is some.
ResourceList accelerators_in(const ResourceList& resources);
// The keys of the taints with which clusters keep other pods off the nodes that have it.
Strings taints_for(std::string_view accelerator);

}  // namespace davit::api
