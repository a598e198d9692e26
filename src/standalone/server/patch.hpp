// The ways in which a request can describe a change to an object.
#pragma once

#include "base/json.hpp"

namespace davit::standalone {

// Lays `overlay` over `base`: objects by member, and lists by their schema's keys. Null removes a member. The
// directives of a strategic merge patch, such as $patch and $retainKeys, are followed.
Json merge(const Json& schema, Json base, const Json& overlay);
// The same, but the items of each list take the overlay's order, as in server-side apply.
Json merge_in_order(const Json& schema, Json base, const Json& overlay);

// RFC 6902.
Result<Json> apply_json_patch(const Json& base, const Json& operations);

}  // namespace davit::standalone
