// How a schema says that a list's items are told apart.
#pragma once

#include "api/schema.hpp"

namespace davit::standalone {

// False for a list that is only ever replaced whole.
inline bool has_keyed_items(const Json& schema) {
  const std::string& type = text_at(schema, "x-kubernetes-list-type");
  return type == "map" || type == "set";
}

// "k:{...}" for an item of a map and "v:..." for one of a set, as managedFields names them.
inline std::string item_name(const Json& schema, const Json& item) {
  if (text_at(schema, "x-kubernetes-list-type") == "set") return "v:" + to_text(item);
  return "k:" + to_text(api::keys_of(schema, item));
}

}  // namespace davit::standalone
