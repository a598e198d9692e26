// YAML, and therefore JSON, read as kubectl reads it (YAML 1.1), remembering where each field was written.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace davit::yaml {

// Counted from 1.
struct Position {
  size_t line = 1;
  size_t column = 1;
  auto operator<=>(const Position&) const = default;
};

struct Document {
  Json value;
  // By field path, such as "spec.worker.args[0]".
  std::map<std::string, Position, std::less<>> positions;
  // How each number was written, where that is not how JSON would write it.
  StringMap spellings;
  // The path of each alias's anchor.
  StringMap aliases;

  // The path at which `path` was written, which for what an alias or a merge brings is its anchor's.
  [[nodiscard]] std::string source_of(const std::string& path) const;
  // Where `path` was written, or else the nearest thing that encloses it.
  [[nodiscard]] Position position_of(std::string_view path) const;
};

inline constexpr size_t max_values = 1'000'000;
inline constexpr size_t max_expanded_bytes = size_t{64} << 20;

// Reads UTF-8 or UTF-16 and leaves out empty documents. Errors begin "NAME:LINE:COLUMN: ".
Result<std::vector<Document>> parse(std::string_view text, std::string_view name);

// What an unquoted scalar means: null, a boolean, a number or else the text itself.
Json resolve_scalar(std::string_view text);

std::string write(const Json& value);

}  // namespace davit::yaml
