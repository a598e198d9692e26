// UUIDs of version 7, which sort by time and tell it to the millisecond.
#pragma once

#include "base/clock.hpp"

namespace davit {

// Unique, but not fit for a secret.
std::string make_uuid7(WallTime time);
// Empty for any other text.
std::optional<WallTime> time_of_uuid7(std::string_view uuid);

}  // namespace davit
