// Reads the few kinds that kubectl sends as protobuf whatever the server says: `kubectl create` does so for Secrets,
// ConfigMaps and Namespaces. They are a dozen fields, which is less than a schema compiler's build rule.
#pragma once

#include "base/json.hpp"

namespace davit::standalone {

inline constexpr std::string_view protobuf_type = "application/vnd.kubernetes.protobuf";

Result<Json> read_protobuf(std::string_view body);

}  // namespace davit::standalone
