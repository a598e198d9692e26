// How one object of the Gateway API names another, and the grants that let it cross a namespace.
#pragma once

#include "api/object_meta.hpp"

namespace davit::gateway_api {

inline constexpr std::string_view api_group = "gateway.networking.k8s.io";

struct Reference {
  // Empty for the core group.
  std::string group;
  std::string kind;
  ObjectKey key;

  // What `json` leaves out is taken from `defaults`.
  static Reference read(const Json& json, const Reference& defaults);

  [[nodiscard]] bool is_core(std::string_view core_kind) const { return group.empty() && kind == core_kind; }
  // Such as "the Service team-a/chat".
  [[nodiscard]] std::string text() const { return fmt::format("the {} {}", kind, key.text()); }
  auto operator<=>(const Reference&) const = default;
};

struct ReferenceGrant {
  api::ObjectMeta metadata;
  // These have no names, and those of `to` need none.
  std::vector<Reference> from;
  std::vector<Reference> to;

  static ReferenceGrant read(const Json& object);

  // For an object of the Gateway API, of this kind and namespace.
  [[nodiscard]] bool allows(std::string_view kind, const std::string& ns, const Reference& target) const;
};

}  // namespace davit::gateway_api
