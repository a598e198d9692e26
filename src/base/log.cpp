#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>

#include "base/text.hpp"

namespace davit::log {
namespace {

spdlog::logger make_logger() {
  const auto colour = environment("NO_COLOR").empty() ? spdlog::color_mode::automatic : spdlog::color_mode::never;
  spdlog::logger logger("davit", std::make_shared<spdlog::sinks::stderr_color_sink_mt>(colour));
  logger.set_pattern("%Y-%m-%d %T.%e %^%-7l%$ %v");
  return logger;
}

spdlog::logger& logger() {
  static spdlog::logger instance = make_logger();
  return instance;
}

spdlog::level::level_enum translate(Level level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return levels[static_cast<size_t>(level)];
}

}  // namespace

void set_level(Level lowest) { logger().set_level(translate(lowest)); }

void write(Level level, std::string_view message) { logger().log(translate(level), printable(message)); }

}  // namespace davit::log
