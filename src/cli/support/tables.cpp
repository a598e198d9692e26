#include "cli/support/tables.hpp"

#include <algorithm>

#include "api/roles.hpp"
#include "api/table.hpp"

namespace davit::cli {
namespace {

std::string roles_cell(const Json& object) {
  const std::string& role = label_of(object, api::role_label);
  return text_at(object, "kind") == "Pod" ? role : text_at(condition_of(object, api::roles_condition), "message");
}

}  // namespace

bool have_roles(const std::vector<Json>& objects) {
  return std::ranges::any_of(
      objects, [](const Json& object) { return !roles_cell(object).empty() || api::read_split(at(object, "spec")); });
}

std::vector<Strings> rows_of(const api::Kind& kind, std::vector<Json> objects, TableStyle style) {
  std::vector<api::Column> columns = api::columns_of(kind);
  std::erase_if(columns, [&](const api::Column& column) {
    return column.name == api::roles_condition || (column.wide && !style.wide);
  });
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
  if (style.with_roles) rows.front().emplace_back(kind.name == "Pod" ? "ROLE" : "ROLES");
  for (const Json& object : objects) {
    Strings& row = rows.emplace_back();
    for (const api::Column& column : columns) {
      row.push_back(plain_text(api::cell_of(kind, column, object, WallClock::now())));
    }
    if (style.with_roles) row.push_back(roles_cell(object));
  }
  return rows;
}

}  // namespace davit::cli
