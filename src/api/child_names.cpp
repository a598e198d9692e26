#include "api/child_names.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/result.hpp"

namespace davit::api {
namespace {

constexpr size_t longest_label = 63;
constexpr size_t longest_object_name = 253;

std::string hashed(std::string_view start, std::string_view name, std::string_view suffix, size_t length) {
  const std::string end = fmt::format("-{}{}", sha256_hex(name).substr(0, 8), suffix);
  return fmt::format("{}{}", name_prefix(start, length - end.size()), end);
}

}  // namespace

std::string_view name_prefix(std::string_view name, size_t length) {
  name = name.substr(0, length);
  if (name.ends_with('.')) name.remove_suffix(1);
  return name;
}

std::string dns_label_for(std::string_view name, std::string_view suffix) {
  std::string start(name);
  std::ranges::replace(start, '.', '-');
  if (start.find_first_of("0123456789") == 0) start.insert(0, "n");
  if (start == name && name.size() + suffix.size() <= longest_label) return start.append(suffix);
  return hashed(start, name, suffix, longest_label);
}

std::string object_name_for(std::string_view name, std::string_view suffix) {
  if (name.size() + suffix.size() <= longest_object_name) return fmt::format("{}{}", name, suffix);
  return hashed(name, name, suffix, longest_object_name);
}

std::string deployment_name_for(std::string_view name) {
  constexpr size_t longest = longest_object_name - 11;
  return name.size() <= longest ? std::string(name) : hashed(name, name, "", longest);
}

std::string label_value_for(std::string_view name) {
  return name.size() <= longest_label ? std::string(name) : dns_label_for(name);
}

}  // namespace davit::api
