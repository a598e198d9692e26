// Fields that a manifest may hold, and that change nothing. Most of an endpoint's are its controller's to tell.
#pragma once

#include <vector>

#include "api/kinds.hpp"

namespace davit::api {

struct IgnoredField {
  std::string path;
  std::string reason;

  bool operator==(const IgnoredField&) const = default;
};

// `object` is as it was written, without defaults. `has_nodes` is false for one machine.
std::vector<IgnoredField> ignored_fields_of(const Kind& kind, const Json& object, bool has_nodes);
// An endpoint's fields that another field switches off or replaces. A default is not told from what the user wrote, so
// it is let be.
std::vector<IgnoredField> overruled_fields_of(const Json& endpoint);

}  // namespace davit::api
