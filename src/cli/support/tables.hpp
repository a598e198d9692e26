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

// A table that is printed a few lines at a time, as its objects change.
class LiveTable {
 public:
  LiveTable(const api::Kind& kind, TableStyle style, bool has_heading)
      : kind_(kind), style_(style), owes_heading_(has_heading) {}

  // The lines for those that now look different.
  std::string update(const std::vector<Json>& objects, bool are_gone);

 private:
  const api::Kind& kind_;
  TableStyle style_;
  bool owes_heading_;
  // The longest cell that each column has had.
  Strings widest_;
  std::map<std::string, Strings> shown_by_uid_;
};

}  // namespace davit::cli
