// The security contexts of an endpoint's pod and worker, for which the kind has no field. Annotations hold them, in
// YAML or JSON.
#pragma once

#include "base/object.hpp"

namespace davit::api {

inline constexpr std::string_view security_context_annotation = "davit.dev/security-context";
inline constexpr std::string_view pod_security_context_annotation = "davit.dev/pod-security-context";

// Takes one of the two annotations. An empty object if there is none.
Result<Json> read_security_context(const Json& object, std::string_view annotation);

}  // namespace davit::api
