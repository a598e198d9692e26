// The version of this build.
#pragma once

#include <string_view>

namespace davit {

std::string_view version();

}  // namespace davit
