// Objects as the rows that `get` and `describe` print.
#pragma once

#include "api/kinds.hpp"

namespace davit::cli {

struct TableStyle {
  bool wide = false;
  bool with_namespace = false;
};

// The first row is the heading. Events are put in the order in which they were last seen.
std::vector<Strings> rows_of(const api::Kind& kind, std::vector<Json> objects, TableStyle style);

}  // namespace davit::cli
