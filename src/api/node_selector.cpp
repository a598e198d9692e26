#include "api/node_selector.hpp"

#include <algorithm>

namespace davit::api {
namespace {

bool is_met(const Json& requirement, const StringMap& facts) {
  const std::string& operation = text_at(requirement, "operator");
  const Strings values = strings_at(requirement, "values");
  const auto fact = facts.find(text_at(requirement, "key"));
  const bool exists = fact != facts.end();
  if (operation == "Exists" || operation == "DoesNotExist") return exists == (operation == "Exists");
  if (operation == "In" || operation == "NotIn") {
    return (exists && std::ranges::count(values, fact->second) > 0) == (operation == "In");
  }
  const auto actual = parse_number<std::int64_t>(exists ? fact->second : "");
  const auto bound = parse_number<std::int64_t>(values.size() == 1 ? values.front() : "");
  return actual && bound && ((operation == "Gt" && *actual > *bound) || (operation == "Lt" && *actual < *bound));
}

}  // namespace

bool selects_node(const Json& selector, const Node& node) {
  const auto has_label = [&](const Json& each) { return is_met(each, node.metadata.labels); };
  // Kubernetes allows no other field.
  const auto has_field = [&](const Json& each) { return is_met(each, {{"metadata.name", node.metadata.key.name}}); };
  return std::ranges::any_of(list_at(selector, "nodeSelectorTerms"), [&](const Json& term) {
    const Json::array_t& labels = list_at(term, "matchExpressions");
    const Json::array_t& fields = list_at(term, "matchFields");
    return (!labels.empty() || !fields.empty()) && std::ranges::all_of(labels, has_label) &&
           std::ranges::all_of(fields, has_field);
  });
}

}  // namespace davit::api
