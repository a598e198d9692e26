// What each engine calls its command-line settings.
#pragma once

#include <string_view>

#include "base/text.hpp"

namespace davit::engines {

// The flag that limits an engine to a fraction of its GPU's memory, where it would otherwise take nearly all. Empty if
// the engine is not known, is started through a shell, or has been given the flag already.
std::string_view missing_memory_flag(const Strings& command_line);

// Whether `text`, which may be a shell script, mentions such an engine and not its flag.
bool may_take_whole_gpu(std::string_view text);

}  // namespace davit::engines
