#include "api/resources.hpp"

namespace davit::api {

ResourceList read_resource_list(const Json& list) {
  ResourceList amounts;
  for (const auto& [name, amount] : members_at(list)) amounts.emplace(name, as_quantity(amount).value_or(0));
  return amounts;
}

double amount_of(const ResourceList& list, std::string_view name) {
  const auto found = list.find(name);
  return found == list.end() ? 0 : found->second;
}

}  // namespace davit::api
