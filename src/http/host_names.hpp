// Host names and the wildcards that cover them. "*.example.com" covers every name that ends in ".example.com", and the
// empty pattern covers all.
#pragma once

#include <string>
#include <string_view>

namespace davit::http {

// `name` may be a pattern too.
inline bool covers(std::string_view pattern, std::string_view name) {
  if (!pattern.starts_with('*')) return pattern.empty() || pattern == name;
  return name.size() >= pattern.size() && name.ends_with(pattern.substr(1));
}

// Goes through the entries of a map of patterns that cover `name`, the most specific first. It gives the first result
// of `visit` that is not null.
template <class Map, class Visit>
auto visit_covering(const Map& by_pattern, std::string_view name, Visit visit) {
  using Found = decltype(visit(by_pattern.begin()->second));
  const auto look_at = [&](std::string_view pattern) {
    const auto entry = by_pattern.find(pattern);
    return entry == by_pattern.end() ? Found() : visit(entry->second);
  };
  const bool has_names = by_pattern.size() > by_pattern.count(std::string_view());
  Found found = has_names && !name.empty() ? look_at(name) : Found();
  for (size_t dot = name.find('.', 1); has_names && !found && dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    found = look_at(std::string("*").append(name.substr(dot)));
  }
  return found ? found : look_at("");
}

// Null if no pattern covers the name.
template <class Map>
const Map::mapped_type* find_covering(const Map& by_pattern, std::string_view name) {
  return visit_covering(by_pattern, name, [](const Map::mapped_type& value) { return &value; });
}

// From a Host header.
inline std::string_view without_port(std::string_view authority) {
  return authority.ends_with(']') ? authority : authority.substr(0, authority.rfind(':'));
}

}  // namespace davit::http
