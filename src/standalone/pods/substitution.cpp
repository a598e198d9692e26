#include "standalone/pods/substitution.hpp"

namespace davit::standalone {
namespace {

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.' ||
         static_cast<unsigned char>(c) > 127;
}

// Not in the middle of a longer path or of a URL, though right after "file://".
bool may_begin_path(std::string_view before) {
  if (before.empty() || before.ends_with("://")) return true;
  return !is_name_character(before.back()) && !std::string_view("/~)}").contains(before.back());
}

}  // namespace

std::string expand_variables(std::string_view text, const StringMap& variables) {
  std::string expanded;
  while (!text.empty()) {
    size_t used = 1;
    if (text.starts_with("$$")) {
      expanded += '$';
      used = 2;
    } else if (text.starts_with("$(") && text.contains(')')) {
      used = text.find(')') + 1;
      const auto variable = variables.find(text.substr(2, used - 3));
      expanded += variable == variables.end() ? text.substr(0, used) : variable->second;
    } else {
      expanded += text.front();
    }
    text.remove_prefix(used);
  }
  return expanded;
}

std::string map_mounts(std::string_view text, const StringMap& real_paths) {
  std::string mapped;
  for (size_t i = 0; i < text.size();) {
    // In reverse order, a mount comes before any that it lies inside.
    const auto mount = std::find_if(real_paths.rbegin(), real_paths.rend(), [&](const auto& entry) {
      const size_t end = i + entry.first.size();
      return text.substr(i).starts_with(entry.first) && may_begin_path(text.substr(0, i)) &&
             (end == text.size() || !is_name_character(text[end]));
    });
    const bool found = mount != real_paths.rend();
    mapped += found ? mount->second : text.substr(i, 1);
    i += found ? mount->first.size() : 1;
  }
  return mapped;
}

}  // namespace davit::standalone
