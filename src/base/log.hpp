// The process's log, on standard error.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace davit::log {

enum class Level : std::uint8_t { debug, info, warning, error };

void set_level(Level lowest);
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace davit::log
