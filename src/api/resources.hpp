// Amounts of compute resources, as pods ask for them and nodes offer them.
#pragma once

#include "base/json.hpp"

namespace davit::api {

// By name, in base units: cores, bytes or devices.
using ResourceList = std::map<std::string, double, std::less<>>;

ResourceList read_resource_list(const Json& list);
// Zero if there is none.
double amount_of(const ResourceList& list, std::string_view name);

}  // namespace davit::api
