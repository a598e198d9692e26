// Tells an object that is another project's business from a mistake in one of Davit's.
#pragma once

#include <optional>

#include "api/schema.hpp"

namespace davit::api {

// For an object for which find_kind has nothing. Empty if its kind is foreign, and not misspelt.
std::optional<Problem> find_mistake_in_kind(const Json& object);

}  // namespace davit::api
