#include "cli/support/json_path.hpp"

namespace davit::cli {
namespace {

using Values = std::vector<const Json*>;

// "*", an index, or a filter such as ?(@.type=="Ready").
void select_items(const Json& list, std::string_view subscript, Values& into) {
  const auto [field, literal] = cut(cut(subscript, '.').second, '=');
  const std::string_view wanted = literal.size() < 4 ? "" : literal.substr(2, literal.size() - 4);
  size_t index = 0;
  for (const Json& item : list_at(list)) {
    const bool passes = subscript.starts_with('?') && plain_text(at(item, field)) == wanted;
    if (parse_number<size_t>(subscript) == index++ || subscript == "*" || passes) into.push_back(&item);
  }
}

// Up to the next step, with "\." standing for a dot in the name.
std::string take_name(std::string_view& path) {
  std::string name;
  for (; !path.empty() && path.front() != '.' && path.front() != '['; path.remove_prefix(1)) {
    if (path.starts_with("\\.")) path.remove_prefix(1);
    name += path.front();
  }
  return name;
}

}  // namespace

Result<std::string> follow_json_path(const Json& object, std::string_view path) {
  if (path.starts_with('{') && path.ends_with('}')) path = path.substr(1, path.size() - 2);
  if (!path.starts_with('.') || path.contains('}')) {
    return fail(Code::misuse, "cannot read the JSONPath \"{}\"", path)
        .next_step("write one path, such as {{.status.state}}");
  }
  Values values{&object};
  while (!path.empty()) {
    const bool is_subscript = path.starts_with('[');
    path.remove_prefix(1);
    const std::string step = is_subscript ? std::string(cut(path, ']').first) : take_name(path);
    if (is_subscript) path = cut(path, ']').second;
    Values next;
    for (const Json* value : values) {
      if (is_subscript) {
        select_items(*value, step, next);
      } else if (value->contains(step)) {
        next.push_back(&member(*value, step));
      }
    }
    values = std::move(next);
  }
  Strings texts;
  for (const Json* value : values) texts.push_back(plain_text(*value));
  return join(texts, " ");
}

}  // namespace davit::cli
