#include "api/table.hpp"

#include <algorithm>

#include "api/pod.hpp"

namespace davit::api {
namespace {

Json pod_cell(std::string_view column, const Pod& pod) {
  if (column == "Status") return status_word(pod);
  if (column == "Restarts") return restarts_of(pod);
  const auto ready = std::ranges::count(pod.status.container_statuses, true, &ContainerStatus::ready);
  return fmt::format("{}/{}", ready, pod.spec.containers.size());
}

Json computed_cell(const Kind& kind, std::string_view column, const Json& object) {
  if (kind.name == "Pod") return pod_cell(column, Pod::read(object));
  if (column == "Data") return members_at(object, "data").size() + members_at(object, "binaryData").size();
  if (column == "Object") {
    return fmt::format("{}/{}", lowercase(text_at(object, "involvedObject.kind")),
                       text_at(object, "involvedObject.name"));
  }
  return fmt::format("{}/{}", integer_at(object, "status.readyReplicas"), integer_at(object, "spec.replicas"));
}

}  // namespace

std::vector<Column> columns_of(const Kind& kind) {
  std::vector<Column> columns = kind.columns;
  // An Event's name says nothing.
  columns.insert(columns.begin(),
                 {.name = "Name", .type = "string", .path = "metadata.name", .wide = kind.name == "Event"});
  return columns;
}

Json cell_of(const Kind& kind, const Column& column, const Json& object, WallTime now) {
  if (column.path.empty()) return computed_cell(kind, column.name, object);
  // The only filters in the CRDs' columns pick a condition by its type.
  if (const size_t filter = column.path.rfind("@.type==\""); filter != std::string::npos) {
    const auto [type, rest] = cut(cut(std::string_view(column.path).substr(filter), '"').second, '"');
    return text_at(condition_of(object, type), cut(rest, '.').second);
  }
  if (constexpr std::string_view prefix = "metadata.annotations."; column.path.starts_with(prefix)) {
    std::string name = column.path.substr(prefix.size());
    std::erase(name, '\\');
    return annotation_of(object, name);
  }
  if (const size_t index = column.path.find("[0]"); index != std::string::npos) {
    const Json::array_t& items = list_at(object, column.path.substr(0, index));
    return items.empty() ? Json("") : at(items.front(), cut(std::string_view(column.path).substr(index), '.').second);
  }
  if (column.type == "integer") return integer_at(object, column.path);
  if (at(object, column.path).is_number()) return plain_text(at(object, column.path));
  const std::string& text = text_at(object, column.path);
  if (column.type != "date") return text;
  const auto time = parse_time(text);
  return time ? format_duration(now - *time) : "<unknown>";
}

}  // namespace davit::api
