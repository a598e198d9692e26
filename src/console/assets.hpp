// The console's page, script and style, as built from web/.
#pragma once

#include <string_view>

namespace davit::console {

std::string_view page();
std::string_view script();
std::string_view style();

}  // namespace davit::console
