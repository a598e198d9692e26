// What each engine calls its command-line settings.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/text.hpp"

namespace davit::engines {

// "vllm" or "sglang", from "vllm serve" or "python -m vllm.entrypoints..."; empty for any other.
std::string engine_of(const Strings& command_line);
// With dashes or underscores, anywhere, so that a shell script counts too.
bool mentions(const Strings& command_line, std::string_view flag);
// From "--flag=VALUE" or "--flag VALUE", the last of which holds. Empty if the flag is not given.
std::optional<std::string> value_of_flag(const Strings& command_line, std::string_view flag);
// `arguments` without the flags that `overrides` repeats, and then those.
Strings override_flags(const Strings& arguments, const Strings& overrides);
// Which word is the script of "sh -c SCRIPT"; empty if it is not a shell's command line.
std::optional<size_t> find_script(const Strings& command_line);

// The flag that limits an engine to a fraction of its GPU's memory, where it would otherwise take nearly all. Empty if
// the engine is not known, is started through a shell, or has been given the flag already.
std::string_view missing_memory_flag(const Strings& command_line);

bool publishes_cache_events(const Strings& command_line);
// The flag that has an engine publish cache events at an IPv4 address, or with none on every interface, and its value.
// Empty in the same cases as above. A port of zero is none.
std::string missing_events_flag(const Strings& command_line, std::string_view address, std::uint16_t port,
                                std::uint16_t replay_port);
// What an image runs when it is given no command, as far as that tells the engine; empty if it is not known.
Strings entrypoint_of(std::string_view image);
// A container's, which begins with that if it has no command.
Strings command_line_of(std::string_view image, const Strings& command, const Strings& arguments);

// Whether `text`, which may be a shell script, mentions such an engine and not its flag.
bool may_take_whole_gpu(std::string_view text);

}  // namespace davit::engines
