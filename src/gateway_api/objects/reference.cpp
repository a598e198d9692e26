#include "gateway_api/objects/reference.hpp"

#include <algorithm>

namespace davit::gateway_api {

Reference Reference::read(const Json& json, const Reference& defaults) {
  return {.group = json.contains("group") ? text_at(json, "group") : defaults.group,
          .kind = text_at_or(json, "kind", defaults.kind),
          .key = {text_at_or(json, "namespace", defaults.key.ns), text_at(json, "name")}};
}

ReferenceGrant ReferenceGrant::read(const Json& object) {
  ReferenceGrant grant{.metadata = api::ObjectMeta::read(object)};
  for (const Json& from : list_at(object, "spec.from")) grant.from.push_back(Reference::read(from, {}));
  for (const Json& to : list_at(object, "spec.to")) grant.to.push_back(Reference::read(to, {}));
  return grant;
}

bool ReferenceGrant::allows(std::string_view kind, const std::string& ns, const Reference& target) const {
  const auto is_source = [&](const Reference& each) {
    return each.group == api_group && each.kind == kind && each.key.ns == ns;
  };
  const auto is_target = [&](const Reference& each) {
    return each.group == target.group && each.kind == target.kind &&
           (each.key.name.empty() || each.key.name == target.key.name);
  };
  return metadata.key.ns == target.key.ns && std::ranges::any_of(from, is_source) && std::ranges::any_of(to, is_target);
}

}  // namespace davit::gateway_api
