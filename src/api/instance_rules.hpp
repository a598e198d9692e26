// The rules of Instances and the kinds that they refer to that no schema can state.
#pragma once

#include "api/child_names.hpp"
#include "api/kinds.hpp"
#include "api/schema.hpp"
#include "base/object.hpp"

namespace davit::api {

inline constexpr std::string_view instance_group = "worker.gpustack.ai";
inline constexpr std::string_view ssh_host_key_annotation = "davit.dev/ssh-host-key";
// Where an Instance finds what Davit brings into it.
inline constexpr std::string_view ssh_kit_path = "/.davit/ssh";
inline constexpr std::string_view ssh_keys_path = "/.davit/keys";
inline constexpr std::string_view ssh_host_key_path = "/.davit/host";
inline constexpr int ssh_port = 22;

// For any kind of the group. The CRDs repeat most of them in CEL, and the controller checks the rest.
void check_instance_kind(const Kind& kind, const Json& object, Problems& problems);
// Empty if it has none.
std::string first_instance_problem(std::string_view kind, const Json& object);
void check_instance_kind_change(const Kind& kind, const Json& before, const Json& after, Problems& problems);

inline ObjectKey service_of_instance(const ObjectKey& instance) { return {instance.ns, dns_label_for(instance.name)}; }

}  // namespace davit::api
