// Kubernetes quantities ("500m", "4Gi", "1e3"), and byte counts as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace davit {

// The amount in base units: cores, bytes or devices.
Result<double> parse_quantity(std::string_view text);

// "512 B", "1.5 GiB", "24 GiB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace davit
