// Whether any pod on this node may be reading a copy.
#pragma once

#include "agent/model_copy.hpp"
#include "agent/options.hpp"
#include "kube/client.hpp"

namespace davit::agent {

Result<bool> is_in_use(const kube::Client& client, const Options& options, const ModelCopy& copy);

}  // namespace davit::agent
