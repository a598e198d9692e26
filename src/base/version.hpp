// The version of this build.
#pragma once

#include <string_view>

namespace davit {

std::string_view version();
// "unknown" for a build that had no git history.
std::string_view commit();

}  // namespace davit
