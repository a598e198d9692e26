// Objects as the rows that `get` and `describe` print.
#pragma once

#include "api/kinds.hpp"

namespace davit::cli {

struct TableStyle {
  bool wide = false;
  bool with_namespace = false;
  // Adds a column for the roles of endpoints, or the role of pods.
  bool with_roles = false;
};

// Whether any is an endpoint that is split, or a pod that has a role.
bool have_roles(const std::vector<Json>& objects);

// The first row is the heading. Events are put in the order in which they were last seen.
std::vector<Strings> rows_of(const api::Kind& kind, std::vector<Json> objects, TableStyle style);

}  // namespace davit::cli
