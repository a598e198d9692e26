// Adds up stored usage for a range of days.
#pragma once

#include "usage/journal.hpp"

namespace davit::usage {

struct Query {
  // Both are included.
  Day since;
  Day until;
  // What is kept apart.
  Labels<bool> by{};
  bool by_day = false;
};

// What is not kept apart is empty. Idle time has `idle_name` for its team and key, or if those are not kept apart, for
// its model.
struct ReportRow {
  std::string day;
  Labels<std::string> labels;
  Counts counts;
};

// In no order. It fails for a day that cannot be read.
Result<std::vector<ReportRow>> report(const Store& store, const Query& query, const OnDamage& on_damage);

}  // namespace davit::usage
