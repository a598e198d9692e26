// The values that a pod's spec refers to: in Secrets and ConfigMaps, and in the pod itself.
#pragma once

#include "standalone/pods/sandbox.hpp"

namespace davit::standalone {

// Every entry, decoded. An optional source that is absent has none.
Result<StringMap> read_entries(const PodSandbox& sandbox, const DataRef& source);

// `container` is the one meant if the reference names none. It may be null.
Result<std::string> read_downward_value(const PodSandbox& sandbox, const DownwardRef& reference,
                                        const ContainerSpec* container);

}  // namespace davit::standalone
