#include "base/object.hpp"

#include <tuple>

#include "base/encoding.hpp"

namespace davit {

const std::string& label_of(const Json& object, std::string_view name) {
  return text_at(member(at(object, "metadata.labels"), name));
}

const std::string& annotation_of(const Json& object, std::string_view name) {
  return text_at(member(at(object, "metadata.annotations"), name));
}

std::string secret_entry(const Json& secret, std::string_view name) {
  return from_base64(text_at(member(at(secret, "data"), name))).value_or("");
}

bool is_older(const Json& a, const Json& b) {
  const auto rank = [](const Json& object) {
    return std::tie(text_at(object, "metadata.creationTimestamp"), namespace_of(object), name_of(object));
  };
  return rank(a) < rank(b);
}

void drop_last_applied(Json& object) {
  if (at(object, "metadata.annotations").is_object()) {
    object["metadata"]["annotations"].erase(last_applied_annotation);
  }
}

const Json& controller_of(const Json& object) {
  static const Json none;
  for (const Json& owner : list_at(object, "metadata.ownerReferences")) {
    if (flag_at(owner, "controller")) return owner;
  }
  return none;
}

bool is_own_parent(const Json& entry) {
  return text_at(entry, "controllerName") == own_controller_name ||
         text_at(entry, "parentRef.group") == own_parent_group;
}

const Json::array_t& conditions_of(const Json& object) {
  for (const std::string_view path : {"status.parents", "status.parent"}) {
    for (const Json& parent : list_at(object, path)) {
      if (is_own_parent(parent)) return list_at(parent, "conditions");
    }
  }
  return list_at(object, "status.conditions");
}

const Json& condition_of(const Json& object, std::string_view type) {
  return find_item(conditions_of(object), "type", type);
}

bool condition_holds(const Json& object, std::string_view type) {
  return text_at(condition_of(object, type), "status") == "True";
}

}  // namespace davit
