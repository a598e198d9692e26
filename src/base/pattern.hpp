// Regular expressions, matched without backtracking so that no input can make a check slow.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace davit {

// Whether `pattern`, in the RE2 syntax that Kubernetes uses, is found in `text`.
bool matches_pattern(std::string_view text, std::string_view pattern);
// What the pattern's first group holds at its first match.
std::optional<std::string> find_pattern(std::string_view text, std::string_view pattern);
// Replaces every match. In `replacement`, \1 is the first group.
std::string replace_pattern(std::string text, std::string_view pattern, const std::string& replacement);

}  // namespace davit
