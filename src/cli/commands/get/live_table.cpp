#include "cli/commands/get/live_table.hpp"

#include <algorithm>

#include "base/object.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {

std::string LiveTable::update(const std::vector<Json>& objects, bool are_gone) {
  // The new column comes last, so the lines that have been printed stay right.
  if (!style_.with_roles && have_roles(objects)) {
    style_.with_roles = true;
    needs_heading_ = has_heading_;
  }
  std::vector<Strings> rows = rows_of(kind_, {}, style_);
  const Strings heading = rows.front();
  const bool has_heading = std::exchange(needs_heading_, false);
  if (!has_heading) rows.clear();
  for (const Json& object : objects) {
    Strings row = rows_of(kind_, std::vector<Json>(1, object), style_).back();
    Strings without_age = row;
    if (const auto age = std::ranges::find(heading, "AGE"); age != heading.end()) {
      without_age[age - heading.begin()].clear();
    }
    if (std::exchange(shown_by_uid_[uid_of(object)], without_age) == without_age && !are_gone) continue;
    if (are_gone) {
      shown_by_uid_.erase(uid_of(object));
      row.back() += " (deleted)";
    }
    rows.push_back(std::move(row));
  }
  widest_.resize(heading.size());
  for (const Strings& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widest_[i].resize(std::max(widest_[i].size(), row[i].size()), ' ');
  }
  // A first row of blanks keeps the columns as wide as they were.
  rows.insert(rows.begin(), widest_);
  return highlight(cut(format_table(rows), '\n').second, has_heading);
}

}  // namespace davit::cli
