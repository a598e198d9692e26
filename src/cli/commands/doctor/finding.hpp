// What one of `davit doctor`'s checks has found.
#pragma once

#include <vector>

#include "base/json.hpp"

namespace davit::cli::doctor {

struct Finding {
  // A warning limits what Davit can do, and a fault keeps it from working.
  enum class Level : std::uint8_t { ok, warning, fault };

  Level level = Level::ok;
  // Such as "version".
  std::string check;
  std::string message;
  // Empty only when all is well.
  std::string next_step;
};

using Findings = std::vector<Finding>;

inline Finding ok(std::string check, std::string message) {
  return {Finding::Level::ok, std::move(check), std::move(message)};
}
inline Finding warning(std::string check, std::string message, std::string next_step) {
  return {Finding::Level::warning, std::move(check), std::move(message), std::move(next_step)};
}
inline Finding fault(std::string check, std::string message, std::string next_step) {
  return {Finding::Level::fault, std::move(check), std::move(message), std::move(next_step)};
}

// "a, b, c and 4 more"
inline std::string list_some(Strings names) {
  constexpr size_t shown = 3;
  const size_t more = names.size() - std::min(names.size(), shown);
  names.resize(names.size() - more);
  return join(names, ", ") + (more == 0 ? "" : fmt::format(" and {} more", more));
}

}  // namespace davit::cli::doctor
