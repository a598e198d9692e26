// Creates an object of an Instance's, although the watch may lag and the name may be another's.
#pragma once

#include "kube/client.hpp"

namespace davit::controllers::instance {

// Gives the Instance's own if it exists already. Fails with Code::conflict while an earlier Instance's is in the way.
Result<Json> create_child(const kube::Client& client, const kube::Resource& resource, const Json& wanted);

}  // namespace davit::controllers::instance
