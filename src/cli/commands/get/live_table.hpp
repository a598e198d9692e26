// A table that is printed a few lines at a time, as its objects change.
#pragma once

#include "cli/support/tables.hpp"

namespace davit::cli {

class LiveTable {
 public:
  LiveTable(const api::Kind& kind, TableStyle style, bool has_heading)
      : kind_(kind), style_(style), has_heading_(has_heading), needs_heading_(has_heading) {}

  // The lines for those that now look different.
  std::string update(const std::vector<Json>& objects, bool are_gone);

 private:
  const api::Kind& kind_;
  TableStyle style_;
  bool has_heading_;
  bool needs_heading_;
  // The longest cell that each column has had.
  Strings widest_;
  std::map<std::string, Strings> shown_by_uid_;
};

}  // namespace davit::cli
