// The values that a pod's spec refers to: in Secrets and ConfigMaps, and in the pod itself.
#pragma once

#include "standalone/pods/host.hpp"

namespace davit::standalone {

// Every entry, decoded. An optional source that is absent has none.
Result<StringMap> read_entries(const PodHost& host, const DataRef& source);

// `container` is the one meant if the reference names none. It may be null.
Result<std::string> read_downward_value(const PodHost& host, const DownwardRef& reference,
                                        const ContainerSpec* container);

}  // namespace davit::standalone
