// The finalizers that Davit looks after. An object has one only while its removal would leave something behind or take
// something from its users.
#pragma once

#include "api/object_meta.hpp"
#include "kube/client.hpp"

namespace davit::kube {

// Makes `object` have its kind's finalizer, or not. Fails with Code::conflict if it has changed meanwhile.
Result<> set_finalizer(const Client& client, const Resource& resource, const api::ObjectMeta& object, bool is_wanted);

// For when Davit is uninstalled. Gives the number of objects that had one.
Result<size_t> remove_all_finalizers(const Client& client, const std::string& ns);

}  // namespace davit::kube
