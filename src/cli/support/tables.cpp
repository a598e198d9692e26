#include "cli/support/tables.hpp"

#include <algorithm>

#include "api/table.hpp"
#include "base/object.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {

std::vector<Strings> rows_of(const api::Kind& kind, std::vector<Json> objects, TableStyle style) {
  std::vector<api::Column> columns = api::columns_of(kind);
  std::erase_if(columns, [&](const api::Column& column) { return column.wide && !style.wide; });
  if (style.with_namespace && kind.namespaced) {
    columns.insert(columns.begin(), {.name = "Namespace", .path = "metadata.namespace"});
  }
  if (kind.name == "Event") {
    std::ranges::stable_sort(objects, {}, [](const Json& event) {
      return std::pair(text_at(event, "lastTimestamp"),
                       parse_number<std::uint64_t>(text_at(event, "metadata.resourceVersion")));
    });
  }

  std::vector<Strings> rows(1);
  for (const api::Column& column : columns) {
    std::string& heading = rows.front().emplace_back(column.name);
    std::ranges::transform(heading, heading.begin(), [](unsigned char c) { return std::toupper(c); });
  }
  for (const Json& object : objects) {
    Strings& row = rows.emplace_back();
    for (const api::Column& column : columns) {
      row.push_back(plain_text(api::cell_of(kind, column, object, WallClock::now())));
    }
  }
  return rows;
}

std::string LiveTable::update(const std::vector<Json>& objects, bool are_gone) {
  std::vector<Strings> rows = rows_of(kind_, {}, style_);
  const Strings heading = rows.front();
  const bool has_heading = std::exchange(owes_heading_, false);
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
