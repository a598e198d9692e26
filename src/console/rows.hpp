// What the console shows of each kind of object. Nothing else of an object reaches a browser.
#pragma once

#include "base/object.hpp"
#include "kube/resource.hpp"

namespace davit::console {

struct RowList {
  std::vector<kube::Resource> kinds;
  kube::Query query;
  Json (*row_of)(const Json& object);
};

// By the name in the URL.
const std::map<std::string_view, RowList>& row_lists();

}  // namespace davit::console
