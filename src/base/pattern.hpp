// Regular expressions for schemas, matched without backtracking so that no input can make a check slow.
#pragma once

#include <string_view>

namespace davit {

// Whether `pattern`, in the RE2 syntax that Kubernetes uses, is found in `text`.
bool matches_pattern(std::string_view text, std::string_view pattern);

}  // namespace davit
