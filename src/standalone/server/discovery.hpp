// How the server describes itself to kubectl and other clients: its version, discovery and OpenAPI.
#pragma once

#include "base/json.hpp"

namespace davit::standalone {

// Null for a path that is none of these documents.
Json describe_api(std::string_view path);

}  // namespace davit::standalone
