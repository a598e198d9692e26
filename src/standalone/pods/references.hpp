// The values that a pod's spec refers to: in Secrets and ConfigMaps, and in the pod itself.
#pragma once

#include "standalone/pods/host.hpp"

namespace davit::standalone {

// Every entry of the Secret or ConfigMap called `name`, decoded. An optional one that is absent has none.
Result<StringMap> read_entries(const PodHost& host, const kube::Resource& resource, const std::string& name,
                               bool optional);

// For an object that has a fieldRef or a resourceFieldRef. `container` is the one meant if it names none.
Result<std::string> read_own_field(const PodHost& host, const Json& source, const Json& container);

}  // namespace davit::standalone
