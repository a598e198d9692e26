// Whole texts in and out of gzip.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace davit {

std::string gzip(std::string_view bytes);
// Fails for bytes that are damaged, or that hold more than `limit`.
Result<std::string> gunzip(std::string_view packed, size_t limit);

}  // namespace davit
