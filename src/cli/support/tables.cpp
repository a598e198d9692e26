#include "cli/support/tables.hpp"

#include <algorithm>

#include "api/table.hpp"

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

}  // namespace davit::cli
