// Objects as the rows that `get` prints.
#pragma once

#include "api/kinds.hpp"
#include "base/clock.hpp"

namespace davit::api {

// The name, then the kind's own columns.
std::vector<Column> columns_of(const Kind& kind);
// A number or a string.
Json cell_of(const Kind& kind, const Column& column, const Json& object, WallTime now);

}  // namespace davit::api
