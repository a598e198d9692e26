// Everything that decides whether an object may be stored: its names, its schema, and the rules across its fields.
#pragma once

#include "api/kinds.hpp"
#include "api/schema.hpp"

namespace davit::api {

// `object` must have had its defaults applied.
Problems validate(const Kind& kind, const Json& object);
// What may not change between two versions of an object.
Problems validate_change(const Kind& kind, const Json& before, const Json& after);

// Whether `text` may be the key of a label or an annotation.
bool is_qualified_name(std::string_view text);
bool is_label_value(std::string_view text);

}  // namespace davit::api
