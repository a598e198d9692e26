// The part of kubectl's JSONPath that `get` and `wait` understand.
#pragma once

#include "base/json.hpp"

namespace davit::cli {

// The values at a path such as "{.items[*].status.conditions[?(@.type=="Ready")].status}", with spaces between.
Result<std::string> follow_json_path(const Json& object, std::string_view path);

}  // namespace davit::cli
