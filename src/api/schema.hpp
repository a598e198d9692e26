// Checks and defaults values by an OpenAPI schema, as an API server does for a CRD.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace davit::api {

struct Problem {
  // Such as "spec.worker.args[0]".
  std::string path;
  // What is wrong, and what to write instead.
  std::string message;
  // Set when the problem is that the value at `path` has this member, which the schema lacks.
  std::string unknown_field;

  [[nodiscard]] std::string text() const { return path.empty() ? message : path + ": " + message; }
};

using Problems = std::vector<Problem>;

// Appends every way in which `value`, found at `path`, departs from `schema`. A null member counts as absent.
void check(const Json& schema, const Json& value, const std::string& path, Problems& problems);
// Removes null members, then fills in the defaults of every object that is present.
void apply_defaults(const Json& schema, Json& value);
void drop_unknown_fields(const Json& schema, Json& value);

// The members that tell an item of a keyed list from the others, with their defaults.
Json keys_of(const Json& list_schema, const Json& item);
// The schema of an object's member; null if it has none.
const Json& member_schema(const Json& schema, std::string_view key);
std::string member_path(std::string_view path, std::string_view key);

}  // namespace davit::api
